// Computing without recording.
#pragma once

#include "error.hpp"

namespace ampi {

// Stops the innermost recording on all threads. What is computed until it resumes is constant.
//
// Where nothing could be recorded, as in an external adjoint, stopping and resuming do nothing. Inside a
// preaccumulation they concern only that, on any thread. Elsewhere no other thread may compute during the call.
inline void stop_recording(detail::Place place = detail::Place()) { detail::check(ampi_stop_recording(), place); }

// Undoes any number of stops.
inline void resume_recording(detail::Place place = detail::Place()) { detail::check(ampi_resume_recording(), place); }

// Whether this thread's statements are being recorded.
[[nodiscard]] inline bool is_recording() noexcept { return ampi_is_recording(); }

// Keeps the recording stopped as long as it lives. If that was stopped before, it stays so.
class [[nodiscard]] Pause {
public:
    explicit Pause(detail::Place place = detail::Place()) : was_recording_(is_recording()) { stop_recording(place); }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() {
        if (was_recording_) ampi_resume_recording();
    }

private:
    bool was_recording_;
};

}  // namespace ampi
