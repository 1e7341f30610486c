// What programs do with a double, and what each statement costs. It is compiled with optimisation and OpenMP.
#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <sstream>
#include <unordered_set>
#include <vector>

#include "numbers.hpp"

namespace {

constexpr Real GAMMA = 1.4, EXPONENT = GAMMA / (GAMMA - 1);
static_assert(EXPONENT > 3.49 && static_cast<int>(EXPONENT) == 3);
static_assert(std::numeric_limits<Real>::epsilon() == std::numeric_limits<double>::epsilon());
static_assert(!std::is_convertible_v<Real, double> && !std::is_constructible_v<Real, Dual>);

// Its expression outlives both variables.
template <class T> auto of_locals(T x, T y) {
    const T sum = x + y, product = x * y;
    return sum * product - sum;
}

// `T` may be an expression.
template <class T> T cube(T x) { return x * x * x; }

template <int DEPTH, class T> auto squared_often(const T& x) {
    if constexpr (DEPTH == 0) {
        return x;
    } else {
        return squared_often<DEPTH - 1>(x * x);
    }
}

void idioms_compile_and_have_their_derivatives() {
    const Function functions[] = {
        FUNCTION(x < y ? x * y : x),
        FUNCTION(x < y ? 0.0 : -x * y),
        FUNCTION(x < y ? -x : y + 1),
        FUNCTION(x < y ? -x - y : x * y + x / y),
        FUNCTION(x < y ? x * y : x + y),
        FUNCTION(std::max(x * y, x) + std::min(1.0, y) + std::max<T>(x, 0.0) + std::max(x * x, y * y)),
        FUNCTION(std::clamp(x + y, 0.0, y * 3)),
        FUNCTION(std::max({x * y, x, 0.5}) + std::min({x, y}) + std::max({1.0, 2.0})),
        FUNCTION_WITH(T sum = x * y; for (int i = 1; i < 4; i++) sum += sum * y, sum += i * sum, y += sum * x / 1e3;
                      return sum),
        FUNCTION(of_locals(x, y) * x),
        FUNCTION(cube(x - y) + cube(-x)),
        FUNCTION(2 * x + 3U * y - 1L / x + y / 4.0F - (5 - x) + +y),
        FUNCTION_WITH(auto sum = -x * y; sum += x; sum *= sum; ++sum; return sum),
        FUNCTION_WITH(auto z = -x; z = y * y; z -= x; return z),
        FUNCTION_WITH(const auto& kept = x * y; x = 7; y--; return kept * y),
        FUNCTION_WITH(const T all[] = {x, y, x * y}; return std::inner_product(all, all + 3, all, x * 0)),
    };
    for (const Function& function : functions) {
        function.expect_differences(0.37, 1.6);
        function.expect_differences(1.6, 0.37);
    }
    // As one statement, this would have 4096 operands.
    FUNCTION(squared_often<12>(x)).expect(1, 0, {4096, 0});
}

void streams_and_containers_see_the_value() {
    Real x = 1, y = 2;
    std::complex<Real> z = 0.0;
    std::istringstream("2.5 (1,-2)") >> x >> z >> y;
    std::ostringstream text;
    text << x << ' ' << x * y << ' ' << z << ' ' << std::to_string(x + 1);
    EXPECT(text.str() == "2.5 5 (1,-2) 3.500000");
    EXPECT(std::unordered_set<Real>{x, 2.5, y}.size() == 2);
    EXPECT(std::complex<double>(z) == std::complex<double>(1, -2));
    const int cell = floor(x * y + 0.5);  // NOLINT(bugprone-narrowing-conversions): codes write this.
    EXPECT(cell == 5 && int(x) == 2 && std::lround(x) == 3 && std::isfinite(x) && !::isnan(x) && std::isless(y, x) &&
           !!x);
}

void raw_memory_holds_reals() {
    const auto function = [](Real x, Real y) {
        auto* block = static_cast<Real*>(std::calloc(2, sizeof(Real)));
        block[1] += x * y;
        block = static_cast<Real*>(std::realloc(block, 100000 * sizeof(Real)));
        std::memset(static_cast<void*>(&block[2]), 0xab, sizeof(Real));
        block[2] = block[1] * x + block[0];
        Real copy;
        std::memcpy(&copy, &block[2], sizeof copy);
        std::free(block);
        return copy;
    };
    EXPECT(evaluate(function, 2, 3).slopes == std::array<double, 2>{12, 4});
}

// With operands in the head and in the tail, and with each sign.
template <class T> [[gnu::noinline]] T mixed(const T* v) {
    return v[0] - v[1] * (v[2] - v[3]) - 2 * (v[4] / v[5] - v[6]) - v[7];
}

// The operands that are variables come from this rank or from its neighbour, which takes the slow path.
void any_operands_may_be_constants() {
    int rank = 0, size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    constexpr int COUNT = 8;
    const double values[COUNT] = {1, 2, 3, 5, 7, 4, 6, 8}, slopes[COUNT] = {1, 2, -2, 2, -0.5, 0.875, 2, -1};
    for (const int shift : {0, 1}) {
        ampi::Recording recording(MPI_COMM_WORLD);
        std::vector<Real> inputs;
        for (int mask = 0; mask < 1 << COUNT; mask++) {
            for (int i = 0; i < COUNT; i++) {
                inputs.emplace_back(values[i]);
                if ((mask >> i & 1) != 0) recording.input(inputs.back());
            }
        }
        std::vector<Real> operands = inputs;
        MPI_Sendrecv_replace(static_cast<void*>(operands.data()), static_cast<int>(operands.size() * sizeof(Real)),
                             MPI_BYTE, (rank + shift) % size, 0, (rank + size - shift) % size, 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
        Real sum = 0;
        for (std::size_t i = 0; i < operands.size(); i += COUNT) sum += mixed(&operands[i]);
        // With two directions the sweep reads the table of operands, and with one it calls the statement's function.
        for (const std::size_t directions : {1, 2}) {
            recording.gradients_of_sums(std::vector<Real>(directions, sum));
            for (std::size_t i = 0; i < inputs.size(); i++) {
                const bool is_variable = (i / COUNT >> i % COUNT & 1) != 0;
                EXPECT(recording.adjoint(inputs[i], directions - 1) == (is_variable ? slopes[i % COUNT] : 0));
            }
        }
    }
}

template <class Statement> std::size_t bytes_of(ampi::Recording& recording, Statement statement) {
    constexpr std::size_t TIMES = 1000;
    const std::size_t before = recording.statistics().bytes;
    for (std::size_t i = 0; i < TIMES; i++) [[maybe_unused]] const Real result = statement();
    return (recording.statistics().bytes - before) / TIMES;
}

void statements_take_the_bytes_that_the_manual_says() {
    ampi::Recording recording(MPI_COMM_WORLD);
    Real x = 2, y = 3;
    const Real constant = 5;
    recording.input(x);
    recording.input(y);
    EXPECT(bytes_of(recording, [&] { return x + y - x; }) == 10 + 3 * 4);
    EXPECT(bytes_of(recording, [&] { return x * sin(y); }) == 10 + 2 * 12);
    EXPECT(bytes_of(recording, [&] { return x + constant * y; }) == 10 + 4 + 12);
    EXPECT(bytes_of(recording, [&] { return 0.1 * (x + y - x); }) == 10 + 8 + 3 * 4);
    EXPECT(bytes_of(recording, [&] { return constant * exp(constant); }) == 0);
    const ampi::Pause pause;
    EXPECT(bytes_of(recording, [&] { return x * y; }) == 0);
}

template <class T> T reduce_on_threads(T x, T y) {
    T sum = x, difference = y, product = x, least = 100, most = -100;
#pragma omp parallel for num_threads(3) reduction(+ : sum) reduction(- : difference) reduction(* : product) reduction(min : least) reduction(max : most)
    for (int i = 1; i <= 7; i++) {
        sum += i * x;
        difference -= y;
        product *= y;
        least = std::min(least, x * ((i - 4) * (i - 4) + 1));
        most = std::max(most, -y * i);
    }
    return sum + difference + product + 1000 * least + 10000 * most;
}

}  // namespace

int main(int argc, char** argv) {
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    idioms_compile_and_have_their_derivatives();
    streams_and_containers_see_the_value();
    raw_memory_holds_reals();
    any_operands_may_be_constants();
    statements_take_the_bytes_that_the_manual_says();
    FUNCTION(reduce_on_threads(x, y)).expect(3, 2, {29 + 128 + 1000, -6 + 3 * 7 * 64 - 10000});
    return MPI_Finalize();
}
