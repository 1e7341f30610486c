"""Writes accuracy.txt, the derivatives that accuracy.rs expects: python3 accuracy.py > accuracy.txt

They are mpmath's difference quotients at 400 to 1,200 digits, so no formula for a derivative goes into them.
"""

import mpmath as mp

SMALL = [1e-200, -1e-17, 1e-6, 0.4]
POSITIVE = [1e-140, 1e-17, 0.9999999999, 1e17, 1e140]
WIDE = SMALL + [-1.0000001, 1e8, -1e80, 1e100, 1e149]
UNIT = SMALL + [0.9999999999, -0.9999999999999999]
EXPONENTS = SMALL + [-30, 300, -600]
ANGLES = SMALL + [1.5707963267948966, 3.141592653589793, 1e22]
GAMMAS = [1e-90, -1e-17, 0.3, 1, 1.4616321449683622, 1.5, 1.53, 2, 11.9, 160, -0.7, -3.0000001, -40.25]
LEGS = [(3, 1e-6), (1e-6, -3), (-1, 1e-17), (1, 1.0000001), (1e-100, 1e-140), (1e140, 1e100), (1e-90, 1e60), (3e-140, 4e-140)]
POWERS = [(1e-17, 2), (1e-100, 2.5), (1e100, 1e-17), (1.0000001, 1e6), (3, 1.0000001), (1e-90, -1), (1e140, 0.3), (2, 0)]

ONE_ARGUMENT = {
    "recip": (lambda x: 1 / x, [1e-95, -1e-17, 1e95]),
    "sqrt": (mp.sqrt, POSITIVE + [1e-195, 1e195]),
    "cbrt": (mp.cbrt, POSITIVE + [1e-175, 1e175]),
    "exp": (mp.exp, EXPONENTS),
    "exp2": (lambda x: 2**x, EXPONENTS),
    "exp_m1": (mp.expm1, EXPONENTS),
    "ln": (mp.ln, POSITIVE),
    "log2": (lambda x: mp.log(x, 2), POSITIVE),
    "log10": (mp.log10, POSITIVE),
    "ln_1p": (mp.log1p, POSITIVE + [-0.9999999999999999]),
    "sin": (mp.sin, ANGLES),
    "cos": (mp.cos, ANGLES),
    "tan": (mp.tan, ANGLES),
    "asin": (mp.asin, UNIT),
    "acos": (mp.acos, UNIT),
    "atan": (mp.atan, WIDE),
    "sinh": (mp.sinh, EXPONENTS),
    "cosh": (mp.cosh, EXPONENTS),
    "tanh": (mp.tanh, EXPONENTS),
    "asinh": (mp.asinh, WIDE),
    "acosh": (mp.acosh, [1.0000000000000002, 1.0000001, 1e8, 1e149]),
    "atanh": (mp.atanh, UNIT),
    "powi5": (lambda x: x**5, [1e-60, -1.0000001, 1e60]),
    "powi-3": (lambda x: x**-3, [1e-55, -1.0000001, 1e55]),
    "erf": (mp.erf, SMALL + [0, -6, 25]),
    "erfc": (lambda x: 1 - mp.erf(x), SMALL + [-6, 25]),
    "gamma": (mp.gamma, GAMMAS),
    "ln_gamma": (lambda x: mp.loggamma(x).real, GAMMAS + [1e17, 1e140]),
}
TWO_ARGUMENTS = {
    "div": (lambda x, y: x / y, LEGS),
    "hypot": (mp.hypot, LEGS),
    "atan2": (mp.atan2, LEGS),
    "powf": (lambda x, y: x**y, POWERS),
    "log": (mp.log, [(1.0000001, 2), (1e-100, 1.0000001), (1e100, 1e-100)]),
}
COMPLEX = "sqrt cbrt exp exp2 ln log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh".split()
COMPLEX_POINTS = [0.7, 4, -0.3, 0.6j, -3j, 1e-17 + 2e-17j, -1.5 + 0.8j, 2 - 30j, 1.0000001 - 1e-9j]


def step(x):
    return mp.mpf(min(abs(x), 1) or 1) / 10**40


def derivative(f, x, order):
    """What is below half the working digits is rounding noise, and counts as zero."""
    return mp.chop(mp.diff(f, mp.mpmathify(x), order, h=step(x)), mp.sqrt(mp.eps))


def row(name, *numbers):
    """A number near the ends of f64's range, or beyond them, is written as NaN, and is not compared."""
    print(name, *(f"{float(x)!r}" if x == 0 or 1e-300 < abs(x) < 1e300 else "NaN" for x in numbers))


for name, (f, points) in ONE_ARGUMENT.items():
    mp.mp.dps = 400 if "gamma" in name else 1200
    for x in points:
        row(name, x, 0, derivative(f, x, 1), 0, derivative(f, x, 2), 0, 0)
mp.mp.dps = 1200
for name, (f, points) in TWO_ARGUMENTS.items():
    for x, y in points:
        by = lambda i, j: derivative(lambda x: derivative(lambda y: f(x, y), y, j), x, i)
        row(name, x, y, by(1, 0), by(0, 1), by(2, 0), by(1, 1), by(0, 2))
mp.mp.dps = 400
for name in COMPLEX:
    f = {"exp2": lambda z: 2**z, "log2": lambda z: mp.log(z, 2)}.get(name) or getattr(mp, name)
    for z in COMPLEX_POINTS:
        across = step(z) * (1 + 1j)
        if abs(f(z + across) - f(z - across)) < 1e-20:  # Not on a branch cut.
            first, second = derivative(f, z, 1), derivative(f, z, 2)
            row("complex::" + name, z.real, z.imag, first.real, first.imag, second.real, second.imag)
