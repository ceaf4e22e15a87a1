/* Which handler gets an error, and what codes say. With an argument, it makes that fatal mistake.
 */
#include "check.h"

static int calls, last_code;
static void *last_object;

static void on_comm(MPI_Comm *comm, int *code, ...) {
    calls++, last_object = *comm, last_code = *code;
}

static void on_win(MPI_Win *win, int *code, ...) {
    calls++, last_object = *win, last_code = *code;
}

#define HANDLED_BY(object, call)                                                                   \
    do {                                                                                           \
        int before = calls, code = (call);                                                         \
        CHECK(calls == before + 1 && last_object == (object) && last_code == code);                \
    } while (0)

static void handlers(void) {
    MPI_Errhandler for_comms, for_wins, found;
    MPI_Win win;
    MPI_File file;
    void *base;
    int n;
    OK(MPI_Comm_create_errhandler(on_comm, &for_comms));
    OK(MPI_Win_create_errhandler(on_win, &for_wins));
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, for_comms));
    HANDLED_BY(MPI_COMM_WORLD, MPI_Comm_size(MPI_COMM_WORLD, NULL));
    HANDLED_BY(MPI_COMM_WORLD, MPI_Info_create(NULL));
    OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, for_comms));
    HANDLED_BY(MPI_COMM_SELF, MPI_Info_create(NULL));
    HANDLED_BY(MPI_COMM_SELF, MPI_Win_fence(0, MPI_WIN_NULL));
    HANDLED_BY(MPI_COMM_WORLD, MPI_Win_allocate(-1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win));
    FAILS(MPI_Comm_set_errhandler(MPI_COMM_WORLD, for_wins), MPI_ERR_ERRHANDLER, "for a window");

    OK(MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win));
    OK(MPI_Win_get_errhandler(win, &found));
    CHECK(found == MPI_ERRORS_ARE_FATAL);
    OK(MPI_Win_set_errhandler(win, for_wins));
    OK(MPI_Win_get_errhandler(win, &found));
    CHECK(found == for_wins);
    OK(MPI_Errhandler_free(&found));
    OK(MPI_Errhandler_free(&for_wins));
    HANDLED_BY(win, MPI_Win_unlock(0, win));
    OK(MPI_Win_call_errhandler(win, MPI_ERR_SIZE));
    CHECK(last_code == MPI_ERR_SIZE);
    OK(MPI_Win_free(&win));

    HANDLED_BY(MPI_COMM_WORLD, MPI_Comm_accept("port", MPI_INFO_NULL, 0, MPI_COMM_WORLD, NULL));
    FAILS(last_code, MPI_ERR_UNSUPPORTED_OPERATION, "MPI_Comm_accept");
    n = calls;
    FAILS(MPI_File_open(MPI_COMM_WORLD, "file", MPI_MODE_RDONLY, MPI_INFO_NULL, &file),
          MPI_ERR_UNSUPPORTED_OPERATION, "MPI_File_open");
    FAILS(PMPI_T_finalize(), MPI_ERR_UNSUPPORTED_OPERATION, "MPI_T_finalize");
    CHECK(calls == n);
}

static void codes(void) {
    int class, code, flag, *last, first = MPI_Info_create(NULL);
    for (int i = 0; i < 100; i++) FAILS(MPI_Info_free(NULL), MPI_ERR_ARG, "MPI_Info_free");
    FAILS(first, MPI_ERR_ARG, "MPI_Info_create: info is a null pointer");
    for (int i = 0; i < 1000; i++) CHECK(MPI_Info_free(NULL) <= MPI_ERR_LASTCODE);
    FAILS(first, MPI_ERR_ARG, "");
    FAILS(MPI_ERR_RMA_RANGE, MPI_ERR_RMA_RANGE, "outside the window");
    FAILS(MPI_Error_class(-7, &class), MPI_ERR_ARG, "-7 is not an error code");

    OK(MPI_Add_error_class(&class));
    OK(MPI_Add_error_code(class, &code));
    OK(MPI_Add_error_string(code, "the flux is low"));
    FAILS(code, class, "the flux is low");
    OK(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &flag));
    CHECK(flag && class > MPI_ERR_LASTCODE && *last >= class);
    FAILS(MPI_Add_error_string(MPI_ERR_ARG, "mine"), MPI_ERR_ARG, "13 is not");
    FAILS(MPI_Remove_error_class(class), MPI_ERR_ARG, "still has");
    FAILS(MPI_Remove_error_code(code), MPI_ERR_ARG, "still has a string");
    OK(MPI_Remove_error_string(code));
    OK(MPI_Remove_error_code(code));
    OK(MPI_Add_error_string(class, "flux"));
    FAILS(MPI_Remove_error_class(class), MPI_ERR_ARG, "still has a string");
    OK(MPI_Remove_error_string(class));
    OK(MPI_Remove_error_class(class));
}

int main(int argc, char **argv) {
    const char *mistake = argc > 1 ? argv[1] : "";
    int rank;
    if (!strcmp(mistake, "early")) MPI_Barrier(MPI_COMM_WORLD);
    OK(MPI_Init(&argc, &argv));
    OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    if (!*mistake) {
        handlers();
        codes();
    } else if (rank == 1) {
        printf("last words");
        if (!strcmp(mistake, "abort")) MPI_Abort(MPI_COMM_WORLD, 42);
        if (!strcmp(mistake, "handler")) MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ABORT);
        MPI_Send(&rank, -3, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    OK(MPI_Barrier(MPI_COMM_WORLD));
    return MPI_Finalize();
}
