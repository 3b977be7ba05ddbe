/* The clock, and the end of a program whose call has failed. */

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <strida.h>

static strida_error *error;

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static void check(strida_status status) {
    if (status != STRIDA_OK) {
        fprintf(stderr, "%s\n", strida_error_message(error));
        exit(1);
    }
}
