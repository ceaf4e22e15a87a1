/* Assertions for the C tests. A failure names its line and ends the job. */
#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, "is false"))
#define OK(call) check_error(__FILE__, __LINE__, #call, (call), MPI_SUCCESS, "")
/* The call returns an error of the class, whose string contains the text. */
#define FAILS(call, class, text) check_error(__FILE__, __LINE__, #call, (call), class, text)

static inline void fail(const char *file, int line, const char *what, const char *why) {
    fprintf(stderr, "%s:%d: %s: %s\n", file, line, what, why);
    exit(1);
}

static inline void check_error(const char *file, int line, const char *call, int code, int expected,
                               const char *text) {
    char string[MPI_MAX_ERROR_STRING];
    int length, actual;
    MPI_Error_class(code, &actual);
    MPI_Error_string(code, string, &length);
    if (actual != expected || !strstr(string, text)) {
        fprintf(stderr, "expected class %d with \"%s\", got class %d\n", expected, text, actual);
        fail(file, line, call, string);
    }
}

#endif
