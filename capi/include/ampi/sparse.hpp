// Sparse Jacobians of a distributed function. Rows and columns are numbered rank by rank.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "detail/callback.hpp"

namespace ampi::sparse {

// This rank's rows of a Jacobian, in compressed sparse row form. An entry of the pattern may be zero.
struct Matrix {
    // The numbers of rows and of columns of the whole matrix.
    std::array<std::size_t, 2> shape{};
    // The global index of this rank's first row.
    std::size_t first_row = 0;
    // Where each row starts in the other two vectors, from 0, and then where the last one ends.
    std::vector<std::size_t> row_starts;
    // Each row's columns are global, ascending and distinct.
    std::vector<std::size_t> columns;
    std::vector<double> values;
};

// Where one Jacobian has entries, and a colouring of its rows. Both are made at the first use, and then reused.
//
// Each use checks that there is no entry elsewhere, as there may be where the function takes another branch. A pattern
// that was found then grows, and one that was given is refused.
class Pattern {
public:
    // A pattern that is to be found. `comm` must outlive its last use.
    explicit Pattern(MPI_Comm comm) : comm_(comm) {}

    // A pattern with these global columns, in any order, for each of this rank's rows. All ranks must give theirs.
    template <class Rows = std::vector<std::vector<std::size_t>>>
    static Pattern given(MPI_Comm comm, const Rows& rows) {
        Pattern pattern(comm);
        pattern.given_starts_.push_back(0);
        for (const auto& row : rows) {
            for (const auto& column : row) pattern.given_columns_.push_back(static_cast<std::size_t>(column));
            pattern.given_starts_.push_back(pattern.given_columns_.size());
        }
        return pattern;
    }

    // The values of `function(at)`, and this rank's rows of their Jacobian. It is collective, and needs no recording.
    //
    // `function` maps this rank's std::vector<Real> of inputs to that of its outputs, and may communicate. Only the
    // values of `at` are used.
    template <class T = Real, class Function>
    [[nodiscard]] std::pair<std::vector<double>, Matrix> jacobian(const std::vector<T>& at, Function&& function,
                                                                  detail::Place place = detail::Place()) {
        const auto evaluate = [&](const ampi_detail_exchange& exchange) {
            return Distributed<Real>{function(detail::copy_of(exchange.state))};
        };
        const std::vector<Real> point = detail::flattened<Real>(values(at));
        const ampi_detail_rows rows{given_starts_.size() - 1, given_starts_.data(), given_columns_.data()};
        ampi_detail_jacobian found{};
        ampi_detail_pattern* handle = handle_.release();
        const int code =
            ampi_detail_sparse_jacobian(detail::ranks_of(comm_), &handle, given_starts_.empty() ? nullptr : &rows,
                                        detail::span_of(point), detail::callback(evaluate), &found);
        handle_.reset(handle);
        detail::check(code, place);
        directions_ = found.directions;
        searches_ = found.searches;

        const std::size_t count = found.rows.count, entries = found.rows.starts[count];
        Matrix matrix{{found.shape[0], found.shape[1]}, found.first_row, {}, {}, {}};
        matrix.row_starts.assign(found.rows.starts, found.rows.starts + count + 1);
        matrix.columns.assign(found.rows.columns, found.rows.columns + entries);
        matrix.values.assign(found.values, found.values + entries);
        return {std::vector<double>(found.outputs, found.outputs + count), std::move(matrix)};
    }

    // The directions of each use: the colours, and one for the check. A sweep takes eight. It is 0 before the first
    // use.
    [[nodiscard]] std::size_t directions() const { return directions_; }

    // How often the matrix has been searched for entries. While this stays the same, so does the pattern.
    [[nodiscard]] std::size_t searches() const { return searches_; }

private:
    struct Free {
        void operator()(ampi_detail_pattern* handle) const { ampi_detail_free_pattern(handle); }
    };

    MPI_Comm comm_;
    std::vector<std::size_t> given_starts_, given_columns_;
    std::unique_ptr<ampi_detail_pattern, Free> handle_;
    std::size_t directions_ = 0, searches_ = 0;
};

}  // namespace ampi::sparse
