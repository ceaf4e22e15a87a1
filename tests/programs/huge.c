/* huge MEBIBYTES: single operations of that size, from rank 0 to rank 1, with every word checked.
 * Past 4,096 they overflow any count or offset of 32 bits. */
#include "windows.h"

#include <stdint.h>

static MPI_Count words;

static void fill(uint64_t *memory, uint64_t factor) {
    for (MPI_Count i = 0; i < words; i++) memory[i] = (i + 1) * factor;
}

static void expect(const uint64_t *memory, uint64_t factor) {
    for (MPI_Count i = 0; i < words; i++) CHECK(memory[i] == (i + 1) * factor);
}

/* `memory` is the origin's buffer at rank 0, and the window at rank 1. */
static void transfer(MPI_Win win, uint64_t *memory, MPI_Aint start) {
    const MPI_Count bytes = 8 * words;
    /* The second half and then the first, so that the target's side is not one block. */
    MPI_Datatype halves;
    MPI_Count lengths[] = {words - words / 2, words / 2}, starts[] = {words / 2, 0};
    OK(MPI_Type_indexed_c(2, lengths, starts, MPI_UINT64_T, &halves));
    OK(MPI_Type_commit(&halves));

    fill(memory, rank == 0 ? 3 : 1);
    OK(MPI_Win_fence(0, win));
    if (rank == 0) OK(MPI_Put_c(memory, bytes, MPI_BYTE, 1, start, bytes, MPI_BYTE, win));
    OK(MPI_Win_fence(0, win));
    if (rank == 0)
        OK(MPI_Accumulate_c(memory, words, MPI_UINT64_T, 1, start, words, MPI_UINT64_T, MPI_SUM, win));
    OK(MPI_Win_fence(0, win));
    if (rank == 0) OK(MPI_Get_c(memory, 1, halves, 1, start, 1, halves, win));
    OK(MPI_Win_fence(0, win));
    expect(memory, 6);

    uint64_t last = 0, one = 1;
    OK(MPI_Win_fence(0, win));
    if (rank == 0) OK(MPI_Fetch_and_op(&one, &last, MPI_UINT64_T, 1, start + bytes - 8, MPI_SUM, win));
    OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    CHECK((rank == 0 ? last : memory[words - 1] - 1) == 6 * (uint64_t)words);
    OK(MPI_Type_free(&halves));
    OK(MPI_Win_free(&win));
}

static void send(uint64_t *memory) {
    MPI_Status status;
    MPI_Count received;
    fill(memory, rank == 0 ? 5 : 1);
    if (rank == 0) {
        OK(MPI_Send_c(memory, 8 * words, MPI_BYTE, 1, 0, MPI_COMM_WORLD));
    } else {
        OK(MPI_Recv_c(memory, 8 * words, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &status));
        OK(MPI_Get_count_c(&status, MPI_BYTE, &received));
        CHECK(received == 8 * words);
        expect(memory, 5);
        fill(memory, 7);
    }
    OK(MPI_Bcast_c(memory, 8 * words, MPI_BYTE, 1, MPI_COMM_WORLD));
    expect(memory, 7);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    words = atol(argv[1]) * (1 << 17) + 3;
    join(MPI_THREAD_SINGLE);
    CHECK(size == 2);
    const MPI_Aint bytes = 8 * words;
    MPI_Aint start;
    MPI_Win win;
    uint64_t *memory;

    OK(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win));
    transfer(win, memory, 0);

    CHECK((memory = malloc(bytes)));
    OK(MPI_Win_create(memory, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    transfer(win, memory, 0);

    OK(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    OK(MPI_Win_attach(win, memory, bytes));
    OK(MPI_Get_address(memory, &start));
    OK(MPI_Bcast(&start, 1, MPI_AINT, 1, MPI_COMM_WORLD));
    transfer(win, memory, start);

    send(memory);
    free(memory);
    return MPI_Finalize();
}
