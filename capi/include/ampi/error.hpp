// The exception that ampi throws.
#pragma once

#include <stdexcept>
#include <string>

#include "../ampi.h"

namespace ampi {

// Why a call failed. Its text names the rank, the call, the source line and the cause.
class Error : public std::runtime_error {
public:
    Error(int code, const std::string& text) : std::runtime_error(text), code_(code) {}

    // One of the AMPI_ERROR_ codes of ampi.h.
    [[nodiscard]] int code() const noexcept { return code_; }

private:
    int code_;
};

namespace detail {

// As a defaulted argument, the line of the call.
struct Place {
    explicit Place(const char* in_file = __builtin_FILE(), int at_line = __builtin_LINE()) noexcept
        : file(in_file), line(at_line) {}

    const char* file;
    int line;
};

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_last_error(int code, Place place) {
    std::string text = ampi_last_error();
    const std::size_t call_end = text.find("`: ");
    if (place.file != nullptr && call_end != std::string::npos) {
        text.insert(call_end + 1, std::string(" at ") + place.file + ":" + std::to_string(place.line));
    }
    throw Error(code, text);
}

// Throws the error of a function of ampi.h that returned `code`, if it failed.
inline void check(int code, Place place = Place(nullptr, 0)) {
    if (code != AMPI_OK) throw_last_error(code, place);
}

}  // namespace detail
}  // namespace ampi
