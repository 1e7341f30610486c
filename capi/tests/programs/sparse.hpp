// Sparse Jacobians on three ranks, against entries that are written by hand.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <stdexcept>

#include "ring.hpp"

// A periodic 5-point stencil on uneven strips. The last rank has one more output, the sum of all squares.
struct Stencil {
    static constexpr std::size_t WIDTH = 20, ALL = 21 * WIDTH;

    static double start(std::size_t point) { return 2 + std::sin(static_cast<double>(point)); }

    // The row of an output. With `is_coupled`, that of the point 200 has the first point too.
    [[nodiscard]] std::map<std::size_t, double> row(std::size_t point) const {
        std::map<std::size_t, double> entries;
        if (point == ALL) {
            for (std::size_t column = 0; column < ALL; column++) entries[column] = 2 * start(column);
            return entries;
        }
        const std::size_t line = point - point % WIDTH, north = (point + WIDTH) % ALL;
        entries = {{point, start(north)},
                   {north, start(point)},
                   {(point + ALL - WIDTH) % ALL, 2},
                   {line + (point + 1) % WIDTH, 3},
                   {line + (point + WIDTH - 1) % WIDTH, -1}};
        if (is_coupled && point == 200) entries[0] = 7;
        return entries;
    }

    vector<Real> operator()(const vector<Real>& u) {
        calls++;
        std::array<Real, WIDTH> below, above;
        std::copy(u.end() - WIDTH, u.end(), below.begin());
        std::copy_n(u.begin(), WIDTH, above.begin());
        below = shifted(below);
        above = shifted(above, -1);
        vector<Real> r(count);
        Real squares = 0;
        for (std::size_t i = 0; i < count; i++) {
            const std::size_t x = i % WIDTH, line = i - x;
            r[i] = u[i] * (i + WIDTH < count ? u[i + WIDTH] : above[x]) + 2 * (i < WIDTH ? below[x] : u[i - WIDTH]) +
                   3 * u[line + (x + 1) % WIDTH] - u[line + (x + WIDTH - 1) % WIDTH];
            squares += u[i] * u[i];
        }
        const Real from_left = shifted(u[0]), sum = total(squares);
        if (is_coupled && world_rank() == 1) r[200 - first] += 7 * from_left;
        if (has_sum && world_rank() == 2) r.push_back(sum);
        return r;
    }

    void expect(ampi::sparse::Pattern& pattern) {
        vector<Real> at(count);
        for (std::size_t i = 0; i < count; i++) at[i] = start(first + i);
        const auto [outputs, matrix] = pattern.jacobian(at, *this);
        EXPECT(matrix.first_row == first && matrix.shape[0] == ALL + (has_sum ? 1 : 0) && matrix.shape[1] == ALL);
        EXPECT(outputs == ampi::values((*this)(at)) && matrix.row_starts.size() == outputs.size() + 1);
        std::size_t entry = 0;
        for (std::size_t own = 0; own < outputs.size(); own++) {
            for (const auto& [column, value] : row(first + own)) {
                EXPECT(matrix.columns.at(entry) == column);
                EXPECT_NEAR(matrix.values.at(entry++), value, 1e-14);
            }
            EXPECT(matrix.row_starts[own + 1] == entry);
        }
    }

    std::size_t first = WIDTH * vector<std::size_t>{0, 5, 12}[world_rank()], count = WIDTH * (5 + 2 * world_rank());
    bool has_sum = false, is_coupled = false;
    int calls = 0;
};

inline void sparse_jacobians() {
    using ampi::sparse::Pattern;
    Stencil stencil;
    Pattern found(MPI_COMM_WORLD);
    stencil.expect(found);
    stencil.calls = 0;
    stencil.expect(found);
    // One of the calls is the test's own.
    EXPECT(found.directions() <= 8 && found.searches() == 1 && stencil.calls == 2);

    vector<vector<std::size_t>> rows(stencil.count);
    for (std::size_t own = 0; own < rows.size(); own++)
        for (const auto& entry : stencil.row(stencil.first + own)) rows[own].insert(rows[own].begin(), entry.first);
    Pattern given = Pattern::given(MPI_COMM_WORLD, rows);
    stencil.expect(given);
    EXPECT(given.searches() == 0);

    stencil.is_coupled = true;
    stencil.expect(found);
    EXPECT(found.searches() == 2);
    expect_error(AMPI_ERROR_INVALID_ARGUMENT, "row 200, column 0", [&] { stencil.expect(given); });

    stencil.has_sum = true;
    expect_error(AMPI_ERROR_INVALID_ARGUMENT, "number of outputs has changed", [&] { stencil.expect(found); });
    // Inside a recording, and with a dense row.
    Ring ring;
    found = Pattern(MPI_COMM_WORLD);
    stencil.expect(found);
    EXPECT(found.directions() <= 16);
    ring.recording.gradient_of_sum(simulate(ring.u, ring.rate, 1));
    ring.expect(after(1));

    // A rank may have no inputs, or no outputs. Each input here is in all rows.
    const auto to_last = [](const vector<Real>& x) {
        const Real product = total(x.empty() ? Real(0) : Real(x[0] * x[1]));
        return vector<Real>(world_rank() == 2 ? 40 : 0, product);
    };
    const auto dense =
        Pattern(MPI_COMM_WORLD).jacobian(world_rank() == 0 ? vector{2.0, 3.0} : vector<double>{}, to_last);
    EXPECT(dense.second.values.size() == (world_rank() == 2 ? 80 : 0));
    for (std::size_t entry = 0; entry < dense.second.values.size(); entry++)
        EXPECT(dense.second.columns[entry] == entry % 2 && dense.second.values[entry] == (entry % 2 == 0 ? 3 : 2));

    const auto fails = [](const vector<Real>& x) { return world_rank() == 1 ? throw std::range_error("no luck") : x; };
    expect_error(AMPI_ERROR_OTHER, "no luck", [&] { (void)Pattern(MPI_COMM_WORLD).jacobian({1.0}, fails); });
}
