/* Messages round a ring in every mode, and the calls on requests and statuses. */
#include "windows.h"

#include <pthread.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static int count_of(const MPI_Status *status, MPI_Datatype type) {
    int count;
    OK(MPI_Get_count(status, type, &count));
    return count;
}

static int was_cancelled(const MPI_Status *status) {
    int flag;
    OK(MPI_Test_cancelled(status, &flag));
    return flag;
}

static void modes(void) {
    static char room[2 * (MPI_BSEND_OVERHEAD + sizeof(int))];
    MPI_Request pending[12];
    MPI_Status statuses[12];
    int got[8], bytes;
    void *detached;
    OK(MPI_Buffer_attach(room, sizeof room));
    for (int tag = 0; tag < 8; tag++)
        OK(MPI_Irecv(&got[tag], 1, MPI_INT, left, tag, WORLD, &pending[tag]));
    OK(MPI_Barrier(WORLD));
    OK(MPI_Send(&rank, 1, MPI_INT, right, 0, WORLD));
    OK(MPI_Ssend_c(&rank, 1, MPI_INT, right, 1, WORLD));
    OK(MPI_Rsend(&rank, 1, MPI_INT, right, 2, WORLD));
    OK(MPI_Bsend(&rank, 1, MPI_INT, right, 3, WORLD));
    OK(MPI_Isend(&rank, 1, MPI_INT, right, 4, WORLD, &pending[8]));
    OK(MPI_Issend(&rank, 1, MPI_INT, right, 5, WORLD, &pending[9]));
    OK(MPI_Irsend(&rank, 1, MPI_INT, right, 6, WORLD, &pending[10]));
    OK(MPI_Ibsend(&rank, 1, MPI_INT, right, 7, WORLD, &pending[11]));
    OK(MPI_Waitall(12, pending, statuses));
    for (int tag = 0; tag < 8; tag++) {
        CHECK(got[tag] == left && pending[tag] == MPI_REQUEST_NULL);
        CHECK(statuses[tag].MPI_SOURCE == left && statuses[tag].MPI_TAG == tag);
    }
    FAILS(MPI_Bsend(room, sizeof room + 1, MPI_BYTE, right, 0, WORLD), MPI_ERR_BUFFER, "1033");
    OK(MPI_Buffer_detach(&detached, &bytes));
    CHECK(detached == room && bytes == sizeof room);
    FAILS(MPI_Bsend(&rank, 1, MPI_INT, right, 0, WORLD), MPI_ERR_BUFFER, "");
}

static void exchanges(void) {
    enum { COUNT = 100000 };
    static int values[COUNT];
    MPI_Request request;
    MPI_Status status;
    for (int i = 0; i < COUNT; i++) values[i] = rank + i;
    OK(MPI_Sendrecv_replace(values, COUNT, MPI_INT, right, 1, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD,
                            &status));
    CHECK(status.MPI_SOURCE == left && count_of(&status, MPI_INT) == COUNT);
    for (int i = 0; i < COUNT; i++) CHECK(values[i] == left + i);
    OK(MPI_Barrier(WORLD));
    OK(MPI_Isendrecv_replace(values, COUNT, MPI_INT, left, 2, right, 2, WORLD, &request));
    OK(MPI_Wait(&request, &status));
    for (int i = 0; i < COUNT; i++) CHECK(values[i] == rank + i);
    OK(MPI_Isendrecv(&rank, 1, MPI_INT, right, 3, values, 9, MPI_INT, left, 3, WORLD, &request));
    OK(MPI_Wait(&request, &status));
    CHECK(values[0] == left && status.MPI_TAG == 3 &&
          count_of(&status, MPI_DOUBLE) == MPI_UNDEFINED);

    OK(MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, values, 1, MPI_INT, MPI_PROC_NULL,
                    0, WORLD, &status));
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG &&
          !count_of(&status, MPI_INT));
}

static void probes(void) {
    MPI_Request pending[3];
    MPI_Message first, second;
    MPI_Status status;
    int sent[2] = {5, 6}, got[2], flag = 0;
    OK(MPI_Isend(sent, 2, MPI_INT, right, 10, WORLD, &pending[0]));
    OK(MPI_Isend(sent, 1, MPI_INT, right, 10, WORLD, &pending[1]));
    OK(MPI_Probe(MPI_ANY_SOURCE, 10, WORLD, &status));
    CHECK(status.MPI_SOURCE == left && count_of(&status, MPI_INT) == 2);
    OK(MPI_Mprobe(left, 10, WORLD, &first, &status));
    while (!flag) OK(MPI_Improbe(left, 10, WORLD, &flag, &second, &status));
    OK(MPI_Iprobe(left, 10, WORLD, &flag, &status));
    CHECK(!flag);
    OK(MPI_Mrecv(got, 2, MPI_INT, &second, &status));
    CHECK(second == MPI_MESSAGE_NULL && count_of(&status, MPI_INT) == 1);
    OK(MPI_Imrecv(got, 2, MPI_INT, &first, &pending[2]));
    OK(MPI_Waitall(3, pending, MPI_STATUSES_IGNORE));
    CHECK(got[1] == 6);
    OK(MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &first, &status));
    CHECK(first == MPI_MESSAGE_NO_PROC);
    OK(MPI_Mrecv(got, 2, MPI_INT, &first, &status));
    CHECK(first == MPI_MESSAGE_NULL && status.MPI_SOURCE == MPI_PROC_NULL);
}

static void persistent(void) {
    MPI_Request both[2];
    MPI_Datatype type;
    int sent, got, index, indices[2], count, flag;
    OK(MPI_Type_vector(1, 1, 1, MPI_INT, &type));
    OK(MPI_Type_commit(&type));
    OK(MPI_Recv_init(&got, 1, type, left, 20, WORLD, &both[0]));
    OK(MPI_Ssend_init(&sent, 1, type, right, 20, WORLD, &both[1]));
    OK(MPI_Type_free(&type));
    for (sent = 0; sent < 5; sent++) {
        OK(MPI_Startall(2, both));
        FAILS(MPI_Start(&both[0]), MPI_ERR_REQUEST, "active");
        for (int done = 0; done < 2; done += count) {
            count = 1;
            if (sent == 0) OK(MPI_Waitany(2, both, &index, MPI_STATUS_IGNORE));
            if (sent == 1) OK(MPI_Testany(2, both, &index, &count, MPI_STATUS_IGNORE));
            if (sent == 2) OK(MPI_Waitsome(2, both, &count, indices, MPI_STATUSES_IGNORE));
            if (sent == 3) OK(MPI_Testsome(2, both, &count, indices, MPI_STATUSES_IGNORE));
            if (sent == 4) OK(MPI_Testall(2, both, &flag, MPI_STATUSES_IGNORE)), count = 2 * flag;
        }
        CHECK(got == sent && both[0] != MPI_REQUEST_NULL);
    }
    OK(MPI_Waitany(2, both, &index, MPI_STATUS_IGNORE));
    OK(MPI_Testsome(2, both, &count, indices, MPI_STATUSES_IGNORE));
    CHECK(index == MPI_UNDEFINED && count == MPI_UNDEFINED);
    OK(MPI_Request_free(&both[0]));
    OK(MPI_Request_free(&both[1]));
}

static void cancelled_and_freed(void) {
    MPI_Request request, stale;
    MPI_Status status;
    int got = -1, flag;
    OK(MPI_Irecv(&got, 1, MPI_INT, left, 30, WORLD, &request));
    OK(MPI_Test(&request, &flag, &status));
    CHECK(!flag);
    OK(MPI_Cancel(&request));
    while (!flag) OK(MPI_Request_get_status(request, &flag, &status));
    stale = request;
    OK(MPI_Wait(&request, &status));
    CHECK(was_cancelled(&status) && got == -1);
    FAILS(MPI_Wait(&stale, &status), MPI_ERR_REQUEST, "freed");
    OK(MPI_Wait(&request, &status));
    CHECK(!was_cancelled(&status) && status.MPI_SOURCE == MPI_ANY_SOURCE &&
          status.MPI_TAG == MPI_ANY_TAG);

    OK(MPI_Issend(&rank, 1, MPI_INT, right, 31, WORLD, &request));
    OK(MPI_Request_free(&request));
    OK(MPI_Recv(&got, 1, MPI_INT, left, 31, WORLD, MPI_STATUS_IGNORE));
    CHECK(got == left);
}

static int queries, frees, cancels;

static int query(void *state, MPI_Status *status) {
    queries++;
    status->MPI_TAG = *(int *)state;
    OK(MPI_Status_set_cancelled(status, 0));
    return MPI_Status_set_elements_c(status, MPI_INT, (MPI_Count)3 << 32);
}

static int release(void *state) {
    (void)state, frees++;
    return MPI_SUCCESS;
}

static int cancel(void *state, int complete) {
    (void)state, cancels += !complete;
    return MPI_SUCCESS;
}

static void generalized(void) {
    MPI_Request request, copy;
    MPI_Status status;
    MPI_Count count;
    int tag = 77, flag;
    OK(MPI_Grequest_start(query, release, cancel, &tag, &request));
    OK(MPI_Test(&request, &flag, &status));
    OK(MPI_Cancel(&request));
    CHECK(!flag && cancels == 1);
    OK(MPI_Grequest_complete(request));
    OK(MPI_Wait(&request, &status));
    OK(MPI_Get_elements_c(&status, MPI_INT, &count));
    CHECK(queries == 1 && frees == 1 && status.MPI_TAG == 77 && count == (MPI_Count)3 << 32);
    CHECK(count_of(&status, MPI_INT) == MPI_UNDEFINED);

    OK(MPI_Grequest_start(query, release, cancel, &tag, &request));
    copy = request;
    OK(MPI_Request_free(&request));
    CHECK(frees == 1);
    OK(MPI_Grequest_complete(copy));
    CHECK(frees == 2 && queries == 1);
}

static void mistakes(void) {
    MPI_Request pending[2];
    MPI_Status statuses[2];
    int sent[2] = {1, 2}, got[2] = {0, 0};
    FAILS(MPI_Send(sent, 1, MPI_INT, 99, 0, WORLD), MPI_ERR_RANK, "99");
    FAILS(MPI_Send(sent, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK, "-1");
    FAILS(MPI_Send(sent, 1, MPI_INT, right, MPI_ANY_TAG, WORLD), MPI_ERR_TAG, "-2");
    FAILS(MPI_Recv(got, 1, MPI_INT, left, -5, WORLD, statuses), MPI_ERR_TAG, "-5");
    FAILS(MPI_Recv(NULL, 1, MPI_INT, left, 0, WORLD, statuses), MPI_ERR_BUFFER, "null");
    FAILS(MPI_Send_init(sent, 1, MPI_INT, 99, 0, WORLD, pending), MPI_ERR_RANK, "99");
    FAILS(MPI_Waitall(-1, pending, statuses), MPI_ERR_COUNT, "-1");
    FAILS(MPI_Send(sent, 1, MPI_DATATYPE_NULL, right, 0, WORLD), MPI_ERR_TYPE, "MPI_DATATYPE_NULL");
    FAILS(MPI_Sendrecv(sent, 2, MPI_INT, right, 40, got, 1, MPI_INT, left, 40, WORLD, statuses),
          MPI_ERR_TRUNCATE, "8");

    /* The error of a request goes to its communicator's handler, and no other. */
    OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL));
    OK(MPI_Isend(sent, 2, MPI_INT, right, 41, WORLD, &pending[0]));
    OK(MPI_Irecv(got, 1, MPI_INT, left, 41, WORLD, &pending[1]));
    CHECK(MPI_Waitall(2, pending, statuses) == MPI_ERR_IN_STATUS);
    OK(statuses[0].MPI_ERROR);
    FAILS(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE, "8");
    CHECK(got[1] == 0 && pending[1] == MPI_REQUEST_NULL);
}

static MPI_Comm doomed_comm;
static MPI_Datatype doomed_type;
static MPI_Request doomed_request;

static void *wait_twice(void *got) {
    MPI_Request request = doomed_request;
    MPI_Status status;
    OK(MPI_Wait(&request, &status));
    CHECK(was_cancelled(&status));
    /* Its send tells the main thread that the call has begun. */
    OK(MPI_Sendrecv(NULL, 0, MPI_INT, 0, 1, got, 1, doomed_type, 0, 2, doomed_comm, &status));
    return NULL;
}

/* One thread cancels and frees what another is waiting on. */
static void threads(void) {
    pthread_t waiter;
    int sent[2] = {8, 9}, got[3] = {0};
    OK(MPI_Comm_dup(MPI_COMM_SELF, &doomed_comm));
    OK(MPI_Type_vector(2, 1, 2, MPI_INT, &doomed_type));
    OK(MPI_Type_commit(&doomed_type));
    OK(MPI_Irecv(got, 1, MPI_INT, 0, 0, doomed_comm, &doomed_request));
    CHECK(!pthread_create(&waiter, NULL, wait_twice, got));
    usleep(10000);
    OK(MPI_Cancel(&doomed_request));
    OK(MPI_Recv(NULL, 0, MPI_INT, 0, 1, doomed_comm, MPI_STATUS_IGNORE));
    OK(MPI_Type_free(&doomed_type));
    OK(MPI_Send(sent, 2, MPI_INT, 0, 2, doomed_comm));
    OK(MPI_Comm_free(&doomed_comm));
    CHECK(!pthread_join(waiter, NULL));
    CHECK(got[0] == 8 && got[1] == 0 && got[2] == 9);
}

int main(int argc, char **argv) {
    void (*const parts[])(void) = {modes,       exchanges, probes, persistent, cancelled_and_freed,
                                   generalized, mistakes};
    int threaded = argc > 1 && !strcmp(argv[1], "threads");
    join(threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        parts[i]();
        OK(MPI_Barrier(WORLD));
    }
    if (threaded) threads();
    return MPI_Finalize();
}
