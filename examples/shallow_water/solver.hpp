// The shallow water equations on a periodic square, with wind and bottom friction: finite volumes with Rusanov's flux.
//
// This is a plain MPI program that knows nothing of derivatives. Whoever includes it defines the type `real`.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

constexpr int CELLS = 40;        // along each side
constexpr double SPACING = 250;  // m
constexpr double GRAVITY = 9.81;
constexpr double COURANT = 0.4;

// The depth in m, and the discharge along each axis in m^2/s.
constexpr int FIELDS = 3;
using Cell = std::array<real, FIELDS>;

// One rank's block of cells, and a layer of its neighbours' around it. Axis 0 is the slow one.
class Grid {
public:
    explicit Grid(MPI_Comm world) {
        int size = 0, rank = 0;
        std::array<int, 2> ranks{}, coordinates{}, is_periodic{1, 1};
        MPI_Comm_size(world, &size);
        MPI_Dims_create(size, 2, ranks.data());
        MPI_Cart_create(world, 2, ranks.data(), is_periodic.data(), 0, &comm_);
        MPI_Comm_rank(comm_, &rank);
        MPI_Cart_coords(comm_, rank, 2, coordinates.data());
        for (const int axis : {0, 1}) {
            first_[axis] = CELLS * coordinates[axis] / ranks[axis];
            extent_[axis] = CELLS * (coordinates[axis] + 1) / ranks[axis] - first_[axis];
        }

        MPI_Datatype cell = MPI_DATATYPE_NULL;
        MPI_Type_contiguous(sizeof(Cell), MPI_BYTE, &cell);
        MPI_Type_contiguous(extent_[1], cell, &layers_[0]);
        MPI_Type_vector(extent_[0], 1, stride(0), cell, &layers_[1]);
        for (MPI_Datatype& layer : layers_) MPI_Type_commit(&layer);
        MPI_Type_free(&cell);
    }

    Grid(const Grid&) = delete;
    Grid& operator=(const Grid&) = delete;

    ~Grid() {
        for (MPI_Datatype& layer : layers_) MPI_Type_free(&layer);
        MPI_Comm_free(&comm_);
    }

    [[nodiscard]] MPI_Comm comm() const { return comm_; }
    [[nodiscard]] int own_cells() const { return extent_[0] * extent_[1]; }
    [[nodiscard]] int all_cells() const { return (extent_[0] + 2) * stride(0); }
    [[nodiscard]] int stride(int axis) const { return axis == 0 ? extent_[1] + 2 : 1; }

    // Where an own cell lies among all.
    [[nodiscard]] int index(int own) const { return (own / extent_[1] + 1) * stride(0) + own % extent_[1] + 1; }

    // An own cell's centre, from 0 to 1.
    [[nodiscard]] double position(int own, int axis) const {
        const int local = axis == 0 ? own / extent_[1] : own % extent_[1];
        return (first_[axis] + local + 0.5) / CELLS;
    }

    void fill_halo(std::vector<Cell>& cells) const {
        std::vector<MPI_Request> requests;
        for (const int axis : {0, 1}) {
            int below = 0, above = 0;
            MPI_Cart_shift(comm_, axis, 1, &below, &above);
            const int first = index(0), last = first + (extent_[axis] - 1) * stride(axis);
            const int up = 2 * axis, down = up + 1;
            MPI_Irecv(&cells[first - stride(axis)], 1, layers_[axis], below, up, comm_, &requests.emplace_back());
            MPI_Irecv(&cells[last + stride(axis)], 1, layers_[axis], above, down, comm_, &requests.emplace_back());
            MPI_Isend(&cells[last], 1, layers_[axis], above, up, comm_, &requests.emplace_back());
            MPI_Isend(&cells[first], 1, layers_[axis], below, down, comm_, &requests.emplace_back());
        }
        MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    }

private:
    MPI_Comm comm_ = MPI_COMM_NULL;
    std::array<int, 2> first_{}, extent_{};
    // The cells next to a face of the block, for each axis.
    std::array<MPI_Datatype, 2> layers_{};
};

// A bump of height 1 around a point.
inline double bump(const Grid& grid, int own, double x, double y) {
    return std::exp(-60 * (std::pow(grid.position(own, 0) - x, 2) + std::pow(grid.position(own, 1) - y, 2)));
}

// A hump of water in a steady current. A state holds the fields of one own cell after another.
inline std::vector<real> initial_state(const Grid& grid) {
    std::vector<real> state;
    for (int own = 0; own < grid.own_cells(); own++) {
        const double depth = 10 + 2 * bump(grid, own, 0.32, 0.41);
        state.insert(state.end(), {depth, 1.5 * depth, 1.2 * depth});
    }
    return state;
}

inline real wave_speed(const Cell& cell, int axis) {
    return std::abs(cell[1 + axis] / cell[0]) + std::sqrt(GRAVITY * cell[0]);
}

inline Cell flux(const Cell& a, const Cell& b, int axis) {
    const real speed = std::max(wave_speed(a, axis), wave_speed(b, axis));
    const real velocity_a = a[1 + axis] / a[0], velocity_b = b[1 + axis] / b[0];
    Cell through;
    for (int k = 0; k < FIELDS; k++) through[k] = 0.5 * (velocity_a * a[k] + velocity_b * b[k] - speed * (b[k] - a[k]));
    through[1 + axis] += 0.25 * GRAVITY * (a[0] * a[0] + b[0] * b[0]);
    return through;
}

// The longest stable step, which the fastest wave on any rank decides.
inline real time_step(const Grid& grid, const std::vector<Cell>& cells) {
    real fastest = 0;
    for (int own = 0; own < grid.own_cells(); own++) {
        for (const int axis : {0, 1}) fastest = std::max(fastest, wave_speed(cells[grid.index(own)], axis));
    }
    MPI_Allreduce(MPI_IN_PLACE, &fastest, 1, MPI_DOUBLE, MPI_MAX, grid.comm());
    return COURANT * SPACING / fastest;
}

// One step. `roughness` is Manning's coefficient for each own cell, and `wind` the stress over the water's density.
inline std::vector<real> advance(const Grid& grid, std::vector<real> state, const std::vector<real>& roughness,
                                 const std::vector<real>& wind) {
    std::vector<Cell> cells(grid.all_cells());
    for (int own = 0; own < grid.own_cells(); own++) {
        for (int k = 0; k < FIELDS; k++) cells[grid.index(own)][k] = state[FIELDS * own + k];
    }
    grid.fill_halo(cells);
    const real step = time_step(grid, cells);

    for (int own = 0; own < grid.own_cells(); own++) {
        const int at = grid.index(own);
        const Cell& cell = cells[at];
        const real drag =
            GRAVITY * std::pow(roughness[own], 2) * std::hypot(cell[1], cell[2]) / std::pow(cell[0], 7.0 / 3);
        for (const int axis : {0, 1}) {
            const Cell in = flux(cells[at - grid.stride(axis)], cell, axis);
            const Cell out = flux(cell, cells[at + grid.stride(axis)], axis);
            for (int k = 0; k < FIELDS; k++) state[FIELDS * own + k] += step / SPACING * (in[k] - out[k]);
            state[FIELDS * own + 1 + axis] += step * (wind[axis] - drag * cell[1 + axis]);
        }
    }
    return state;
}

// This rank's share of the mean depth in a harbour.
inline real harbour_depth(const Grid& grid, const std::vector<real>& state) {
    real depth = 0;
    double area = 0;
    for (int own = 0; own < grid.own_cells(); own++) {
        const double weight = bump(grid, own, 0.7, 0.6);
        depth += weight * state[FIELDS * own];
        area += weight;
    }
    MPI_Allreduce(MPI_IN_PLACE, &area, 1, MPI_DOUBLE, MPI_SUM, grid.comm());
    return depth / area;
}
