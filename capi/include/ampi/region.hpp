// Names for parts of a program.
#pragma once

#include <cstddef>
#include <string>

#include "error.hpp"

namespace ampi {

// Whose statements a region holds.
enum class Threads {
    // The calling thread's, which may be any.
    own,
    // All threads'. No other thread may compute as the region begins or ends.
    all
};

// Names what is recorded as long as it lives, for the statistics and for finding a NaN. Regions of one name add up.
class [[nodiscard]] Region {
public:
    explicit Region(const std::string& name, Threads threads = Threads::own, detail::Place place = detail::Place()) {
        detail::check(ampi_begin_region(name.c_str(), threads == Threads::all), place);
    }
    Region(const Region&) = delete;
    Region& operator=(const Region&) = delete;
    ~Region() { ampi_end_region(); }

    // Says which cell, edge or step this thread's innermost region works on from now on.
    static void item(std::size_t index) { detail::check(ampi_set_region_item(index)); }
};

}  // namespace ampi
