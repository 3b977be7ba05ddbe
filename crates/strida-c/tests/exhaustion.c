/* Handles are made until the address space runs out. Valgrind cannot run this, since the limit would be its own. */

#include "check.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MOST_HANDLES = 1 << 20 };

static strida_tensor *handles[MOST_HANDLES];

static void allow(rlim_t room) {
    struct rlimit limit;
    unsigned long pages;
    FILE *sizes = fopen("/proc/self/statm", "r");
    CHECK(sizes && fscanf(sizes, "%lu", &pages) == 1 && fclose(sizes) == 0 && getrlimit(RLIMIT_AS, &limit) == 0);
    limit.rlim_cur = pages * sysconf(_SC_PAGESIZE) + room;
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
}

static void views_are_refused_until_some_are_released(void) {
    strida_tensor *x = DOUBLES("2", 1, 2);
    allow(8 << 20);
    for (int turn = 0; turn < 3; turn++) {
        int count = 0;
        strida_status status;
        while ((status = strida_flip(x, LIST(0), &handles[count], &error)) == STRIDA_OK)
            CHECK(++count < MOST_HANDLES);
        failed(status, STRIDA_ERROR_MEMORY, "out of memory", HERE);
        CHECK(count > 1000 && strida_tensor_length(handles[count - 1]) == 2);
        while (count > 0)
            strida_tensor_release(handles[--count]);
        EXPECT(OP(add, x, x), "2", 2, 4);
    }
}

static void pieces_are_made_all_or_none(void) {
    strida_tensor *x = OP(broadcast_to, DOUBLES("", 7), LIST(100000));
    rlim_t room = 0;
    do {
        CHECK(handles[0] == NULL || room == 0);
        allow(room += 2 << 20);
    } while (strida_unstack(x, 0, handles, 100000, NULL) == STRIDA_ERROR_MEMORY);
    allow(1 << 30);
    CHECK(room > 2 << 20);
    EXPECT(handles[99999], "", 7);
}

void test_exhaustion(void) {
    RUN(views_are_refused_until_some_are_released);
    RUN(pieces_are_made_all_or_none);
}
