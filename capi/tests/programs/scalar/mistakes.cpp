// Each line that ends with a comment would be wrong in silence, and must not compile.
#include <ampi.hpp>
#include <cstdio>

#ifdef MISTAKES
void send(const void* buffer);

void mistakes(ampi::Real x, ampi::Dual d) {
    std::printf("%g\n", x);      // prints nonsense
    std::printf("%g\n", x * x);  // prints nonsense
    const double lost = x;       // loses the derivative
    const auto square = x * x;
    send(&square);  // sends what is no Real
    x = d;          // mixes the modes
}

// Old codes have such slips, which are none of ampi's business.
void harmless() { std::printf("done\n", 1); }
#endif
