// A vector that is spread over the ranks.
#pragma once

#include <vector>

namespace ampi {

// The inputs, outputs or derivatives of a driver.
template <class T> struct Distributed {
    // This rank's own entries.
    std::vector<T> local{};
    // The entries that are the same on all ranks, and count once.
    std::vector<T> replicated{};
};

}  // namespace ampi
