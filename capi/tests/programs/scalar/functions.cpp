// The functions of <cmath> and <complex>, in both modes: against Rust's table, and against differences.
#include "numbers.hpp"

namespace ampi::detail {
extern "C" {
double ampi_detail_partial_of_abs(double), ampi_detail_partial_of_sqrt(double), ampi_detail_partial_of_cbrt(double);
double ampi_detail_partial_of_exp(double), ampi_detail_partial_of_log(double), ampi_detail_partial_of_sin(double);
double ampi_detail_partial_of_cos(double);
Partials ampi_detail_partials_of_div(double, double), ampi_detail_partials_of_fmin(double, double);
Partials ampi_detail_partials_of_fmax(double, double);
}
}  // namespace ampi::detail

namespace {

using namespace ampi::detail;
using std::complex;

constexpr double EDGES[] = {0.0, -0.0, 1, -1, 0.3, -2.5, 3, 1e-310, 1e300, INF, -INF, NOT_A_NUMBER};

void expect_table(const Function& function, double (*table)(double)) {
    for (const double x : EDGES) function.expect(x, 1, {table(x), 0});
}

void expect_table(const Function& function, Partials (*table)(double, double)) {
    for (const double x : EDGES) {
        for (const double y : EDGES) function.expect(x, y, {table(x, y).by_first, table(x, y).by_second});
    }
}

void inlined_derivatives_are_those_of_rust() {
    expect_table(FUNCTION(std::abs(x)), ampi_detail_partial_of_abs);
    expect_table(FUNCTION(fabs(x)), ampi_detail_partial_of_abs);
    expect_table(FUNCTION(::sqrt(x)), ampi_detail_partial_of_sqrt);
    expect_table(FUNCTION(cbrt(x)), ampi_detail_partial_of_cbrt);
    expect_table(FUNCTION(exp(x)), ampi_detail_partial_of_exp);
    expect_table(FUNCTION(log(x)), ampi_detail_partial_of_log);
    expect_table(FUNCTION(sin(x)), ampi_detail_partial_of_sin);
    expect_table(FUNCTION(cos(x)), ampi_detail_partial_of_cos);
    expect_table(FUNCTION(x / y), ampi_detail_partials_of_div);
    expect_table(FUNCTION(std::pow(x, y)), ampi_detail_partials_of_pow);
    expect_table(FUNCTION(pow(x, ampi::value(y))), [](double x, double y) {
        return Partials{ampi_detail_partials_of_pow(x, y).by_first, 0};
    });
    // The C library may give either zero of a tie, so the sign is taken off.
    expect_table(FUNCTION(fmin(x, y) + 0.0), ampi_detail_partials_of_fmin);
    expect_table(FUNCTION(fmax(x, y) + 0.0), ampi_detail_partials_of_fmax);
}

void edges_are_as_the_manual_says() {
    FUNCTION(sqrt(x) + pow(y, 0.3)).expect(0, 0, {INF, INF});
    FUNCTION(hypot(x, y) + atan2(x, y) + std::abs(x)).expect(0, 0, {0, 0});
    FUNCTION(asin(x) + log1p(y)).expect(2, -2, {NOT_A_NUMBER, NOT_A_NUMBER});
    FUNCTION(fmax(x, y) + 2 * std::min(x, y * 1)).expect(1, 1, {3, 0});
    FUNCTION(floor(x) + ceil(x) + round(x) + trunc(y) + rint(y) + nearbyint(y) + logb(y)).expect(1.5, 2.25, {0, 0});
    // Zero times infinity, either way round, within a statement and between two.
    FUNCTION(sqrt(x * x + y * y)).expect(0, 0, {0, 0});
    FUNCTION(y * sqrt(x)).expect(0, 0, {0, 0});
    FUNCTION(0.0 * sqrt(x + y)).expect(0, 0, {0, 0});
    FUNCTION(sqrt(T(x * x + y * y))).expect(0, 0, {0, 0});
    FUNCTION(y * T(sqrt(x))).expect(0, 0, {0, 0});
}

void real_functions_agree_with_differences() {
    const Function functions[] = {
        FUNCTION(exp2(x) + expm1(y)),
        FUNCTION(log2(x) + log10(y)),
        FUNCTION(log1p(x) + tan(y)),
        FUNCTION(asin(x) + acos(y / 2)),
        FUNCTION(atan(x) + sinh(y)),
        FUNCTION(cosh(x) + tanh(y)),
        FUNCTION(asinh(x) + acosh(y)),
        FUNCTION(atanh(x) + erf(y)),
        FUNCTION(erfc(x) + tgamma(y)),
        FUNCTION(lgamma(x) + pow(2, y)),
        FUNCTION(atan2(x, y) + atan2(2, x) + hypot(y, 3)),
        FUNCTION(std::hypot(x, 2, y)),
        FUNCTION(fmod(y, x)),
        FUNCTION(remainder(y, x)),
        FUNCTION(copysign(x, -y)),
        FUNCTION(fdim(y, x) + fdim(x, 1)),
        FUNCTION(fma(x, y, x) + fma(2, 3, y)),
        FUNCTION(ldexp(x, 3) + scalbn(y, -2)),
        FUNCTION(nextafter(x, y) + nexttoward(y, 0.0L) + scalbln(x, 2L)),
        FUNCTION_WITH(int n = 0; const T rest = remquo(y, x, &n); return rest * n),
        FUNCTION_WITH(int n = 0; T whole = x; const T part = frexp(x, &n) + modf(y, &whole); return part * whole + n),
#ifdef __STDCPP_MATH_SPEC_FUNCS__
        FUNCTION(std::cyl_bessel_j(0, x) + std::cyl_bessel_j(2.5, y)),
        FUNCTION(std::cyl_neumann(0.5, x) + std::cyl_neumann(1, y)),
        FUNCTION(std::cyl_bessel_i(0.5, x) + std::cyl_bessel_i(2, y)),
        FUNCTION(std::cyl_bessel_k(0.5, x) + std::cyl_bessel_k(2, y)),
        FUNCTION(std::sph_bessel(0, x) + std::sph_neumann(2, y)),
        FUNCTION(std::legendre(4, x) + std::legendre(3, y / 2)),
        FUNCTION(std::hermite(3, x) + std::laguerre(3, y)),
        FUNCTION(std::assoc_laguerre(3, 2, x) + std::expint(y)),
        FUNCTION(std::beta(x, y)),
        FUNCTION(std::assoc_legendre(4, 1, x) + std::assoc_legendre(3, 3, y / 2)),
        FUNCTION(std::sph_legendre(3, 0, x) + std::sph_legendre(3, 2, y) + std::sph_legendre(1, 1, -y)),
        FUNCTION(std::ellint_1(x, y) + std::ellint_2(x, -3 * y) + std::ellint_3(0.5, x, y)),
        FUNCTION(std::comp_ellint_1(y - 0.61) + std::comp_ellint_2(x) + std::comp_ellint_3(x, -y)),
        FUNCTION(std::riemann_zeta(x) + std::riemann_zeta(y) + 100 * std::riemann_zeta(-2 * y)),
#endif
#ifdef __GLIBC__
        FUNCTION(exp10(x) + j0(x) + j1(y) + jn(3, y) + y0(x) + y1(y) + yn(2, y)),
        FUNCTION_WITH(T cosine = 0; sincos(x * y, &x, &cosine); return x + 2 * cosine),
#endif
    };
    for (const Function& function : functions) function.expect_differences(0.37, 1.6);
}

// Both parts count, unequally.
template <class T> T mix(const complex<T>& w) { return w.real() + 0.7 * w.imag(); }

#define OF_COMPLEX(...) FUNCTION_WITH(complex<T> z(x, y); return mix<T>(__VA_ARGS__))

void complex_functions_are_right_on_the_axes() {
    const complex<double> I(0, 1);
    const Function functions[] = {
        OF_COMPLEX(std::sqrt(z)),
        OF_COMPLEX(exp(z)),
        OF_COMPLEX(log(z)),
        OF_COMPLEX(log10(z)),
        OF_COMPLEX(sin(z)),
        OF_COMPLEX(cos(z)),
        OF_COMPLEX(tan(z)),
        OF_COMPLEX(asin(z)),
        OF_COMPLEX(acos(z)),
        OF_COMPLEX(atan(z)),
        OF_COMPLEX(sinh(z)),
        OF_COMPLEX(cosh(z)),
        OF_COMPLEX(tanh(z)),
        OF_COMPLEX(asinh(z)),
        OF_COMPLEX(acosh(z + 1.5)),
        OF_COMPLEX(atanh(z)),
        OF_COMPLEX(std::pow(z, z)),
        OF_COMPLEX(pow(z, x + 2) + pow(z, 1.5) + pow(z, -3)),
        OF_COMPLEX(pow(2.0, z)),
        OF_COMPLEX(std::abs(z) * conj(z) + arg(z) - norm(z)),
        OF_COMPLEX(std::polar(x + 2, y * 2) + std::polar(2.0, x)),
        OF_COMPLEX((z * z + 1.0) / (2.0 - z) * x),
        OF_COMPLEX(complex<double>(1, 2) * x / z - (x * y + z) * complex<double>(0, 1)),
        OF_COMPLEX(z /= z * z + 3.0),
    };
    for (const Function& function : functions) {
        function.expect_differences(0.6, 0);
        function.expect_differences(0, 0.6);
        function.expect_differences(-0.4, 1.3);
    }
    OF_COMPLEX(pow(z, 2.0) + pow(z, 1.0)).expect(0, 0, {1, 0.7});
    OF_COMPLEX(pow(complex<T>(2.0), z)).expect_differences(0, 0);

    // On a cut, the derivative is the limit from the side that the zero's sign names.
    const auto expect_limit = [&](const Function& function, complex<double> z, complex<double> inside) {
        function.expect(z.real(), z.imag(), evaluate(function.on_dual, inside.real(), inside.imag()).slopes, 1e-9);
    };
    for (const double side : {1.0, -1.0}) {
        for (const double at : {2.0, -2.0}) {
            for (const Function& function :
                 {OF_COMPLEX(sqrt(z)), OF_COMPLEX(asin(z)), OF_COMPLEX(acos(z)), OF_COMPLEX(acosh(z))}) {
                expect_limit(function, {at, side * 0.0}, at + side * 1e-12 * I);
            }
            expect_limit(OF_COMPLEX(asinh(z)), {side * 0.0, at}, side * 1e-12 + at * I);
        }
    }
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    inlined_derivatives_are_those_of_rust();
    edges_are_as_the_manual_says();
    real_functions_agree_with_differences();
    complex_functions_are_right_on_the_axes();
    return MPI_Finalize();
}
