/* Assertions for the test programs, in C and C++. One that fails ends the job. */
#ifndef AMPI_TEST_EXPECT_H
#define AMPI_TEST_EXPECT_H

#include <ampi.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static inline void expect_at(bool holds, const char* fact, const char* file, int line) {
    if (holds) return;
    (void)fprintf(stderr, "%s:%d: not %s (the last error: %s)\n", file, line, fact, ampi_last_error());
    _Exit(1);
}

static inline void expect_near_at(double found, double expected, double tolerance, const char* file, int line) {
    if (fabs(found - expected) <= tolerance * fabs(expected)) return;
    (void)fprintf(stderr, "%s:%d: found %.17g, but expected %.17g\n", file, line, found, expected);
    _Exit(1);
}

#define EXPECT(...) expect_at((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

/* The tolerance is relative. */
#define EXPECT_NEAR(found, expected, tolerance) expect_near_at(found, expected, tolerance, __FILE__, __LINE__)

#endif
