/* The datatype and operation calls. */
#include "check.h"

#define SAME(array, ...) CHECK(memcmp(array, (__VA_ARGS__), sizeof(__VA_ARGS__)) == 0)

static void contents_outlive_the_members(void) {
    MPI_Datatype column, pair, members[2];
    int integers, addresses, datatypes, combiner, numbers[3];
    MPI_Aint offsets[2];
    OK(MPI_Type_vector(3, 1, -2, MPI_INT, &column));
    OK(MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){0, 8},
                              (MPI_Datatype[]){column, MPI_LONG}, &pair));
    OK(MPI_Type_free(&column));
    OK(MPI_Type_get_envelope(pair, &integers, &addresses, &datatypes, &combiner));
    CHECK(integers == 3 && addresses == 2 && datatypes == 2 && combiner == MPI_COMBINER_STRUCT);
    FAILS(MPI_Type_get_contents(pair, 2, 2, 2, numbers, offsets, members), MPI_ERR_ARG,
          "room for 2");
    OK(MPI_Type_get_contents(pair, 3, 2, 2, numbers, offsets, members));
    SAME(numbers, (int[]){2, 1, 2});
    CHECK(offsets[1] == 8 && members[1] == MPI_LONG);
    OK(MPI_Type_free(&pair));
    OK(MPI_Type_get_contents(members[0], 3, 0, 1, numbers, NULL, &members[1]));
    SAME(numbers, (int[]){3, 1, -2});
    OK(MPI_Type_free(&members[0]));
}

static void large_counts_need_the_large_calls(void) {
    MPI_Datatype huge, member;
    MPI_Count size, large;
    int small, ignored;
    OK(MPI_Type_contiguous_c(1LL << 40, MPI_SHORT, &huge));
    OK(MPI_Type_size(huge, &small));
    OK(MPI_Type_size_c(huge, &size));
    CHECK(small == MPI_UNDEFINED && size == 1LL << 41);
    FAILS(MPI_Type_get_envelope(huge, &ignored, &ignored, &ignored, &ignored), MPI_ERR_TYPE,
          "_c form");
    OK(MPI_Type_get_contents_c(huge, 0, 0, 1, 1, NULL, NULL, &large, &member));
    CHECK(large == 1LL << 40 && member == MPI_SHORT);
    FAILS(MPI_Type_contiguous_c(1LL << 40, huge, &member), MPI_ERR_COUNT,
          "2417851639229258349412352 bytes");
    OK(MPI_Type_free(&huge));
}

static void deep_types_are_freed(void) {
    MPI_Datatype deep = MPI_INT;
    for (int level = 0; level < 200000; level++) {
        MPI_Datatype inner = deep;
        OK(MPI_Type_contiguous(1, inner, &deep));
        if (level > 0)
            OK(MPI_Type_free(&inner));
    }
    OK(MPI_Type_free(&deep));
}

static void packing_stays_inside_its_buffer(void) {
    int data[] = {1, 2, 3, 4, 5}, packed[4] = {0}, position = 4;
    MPI_Datatype odd;
    OK(MPI_Type_vector(3, 1, 2, MPI_INT, &odd));
    FAILS(MPI_Pack(data, 1, odd, packed, 16, &position, MPI_COMM_WORLD), MPI_ERR_TYPE,
          "MPI_Type_commit");
    OK(MPI_Type_commit(&odd));
    FAILS(MPI_Pack(data, 1, odd, packed, 15, &position, MPI_COMM_WORLD), MPI_ERR_TRUNCATE, "4..16");
    CHECK(position == 4 && packed[1] == 0);
    OK(MPI_Pack(data, 1, odd, packed, 16, &position, MPI_COMM_WORLD));
    SAME(packed, (int[]){0, 1, 3, 5});
    CHECK(position == 16);
    position = 0;
    OK(MPI_Unpack(packed, 16, &position, data, 1, odd, MPI_COMM_WORLD));
    SAME(data, (int[]){0, 2, 1, 4, 3});
    OK(MPI_Type_free(&odd));
}

static void external32_has_its_own_sizes(void) {
    struct {
        long double real;
        long integer;
    } value = {-1.5L, -2}, back = {0, 0};
    unsigned char bytes[20];
    MPI_Aint position = 0, size;
    MPI_Datatype both;
    OK(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 16},
                              (MPI_Datatype[]){MPI_LONG_DOUBLE, MPI_LONG}, &both));
    OK(MPI_Type_commit(&both));
    OK(MPI_Pack_external_size("external32", 1, both, &size));
    OK(MPI_Pack_external("external32", &value, 1, both, bytes, 20, &position));
    CHECK(size == 20 && position == 20);
    SAME(bytes, (unsigned char[]){0xBF, 0xFF, 0x80, [16] = 0xFF, 0xFF, 0xFF, 0xFE});
    position = 0;
    OK(MPI_Unpack_external("external32", bytes, 20, &position, &back, 1, both));
    CHECK(back.real == -1.5L && back.integer == -2);
    position = 0;
    value.integer = 1L << 31;
    FAILS(MPI_Pack_external("external32", &value, 1, both, bytes, 20, &position),
          MPI_ERR_CONVERSION, "2147483648");
    FAILS(MPI_Pack_external_size("external64", 1, both, &size), MPI_ERR_UNSUPPORTED_DATAREP,
          "external64");
    OK(MPI_Type_free(&both));
}

static void subtract(void *input, void *inout, int *count, MPI_Datatype *datatype) {
    CHECK(*datatype == MPI_INT);
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] = ((int *)input)[i] - ((int *)inout)[i];
}

static void local_reductions_touch_the_selected_elements(void) {
    int input[] = {10, 20, 30}, inout[] = {1, 2, 3}, commutes;
    MPI_Datatype ends;
    MPI_Op op = MPI_SUM;
    OK(MPI_Type_vector(2, 1, 2, MPI_INT, &ends));
    OK(MPI_Type_commit(&ends));
    OK(MPI_Reduce_local(input, inout, 1, ends, MPI_SUM));
    SAME(inout, (int[]){11, 2, 33});
    FAILS(MPI_Reduce_local(input, inout, 1, MPI_FLOAT, MPI_BXOR), MPI_ERR_OP, "MPI_BXOR");
    FAILS(MPI_Op_free(&op), MPI_ERR_OP, "MPI_SUM");
    OK(MPI_Op_create(subtract, 0, &op));
    OK(MPI_Op_commutative(op, &commutes));
    OK(MPI_Reduce_local(input, inout, 3, MPI_INT, op));
    SAME(inout, (int[]){-1, 18, -3});
    OK(MPI_Op_free(&op));
    CHECK(!commutes && op == MPI_OP_NULL);
    OK(MPI_Type_free(&ends));
}

static MPI_Datatype reduced;

static void add_queried(void *input, void *inout, int *count, MPI_Datatype *datatype) {
    int size;
    CHECK(*datatype == reduced);
    OK(MPI_Type_size(*datatype, &size));
    for (int i = 0; i < *count * size / (int)sizeof(int); i++) ((int *)inout)[i] += ((int *)input)[i];
}

static void a_reduction_keeps_the_handle_of_a_freed_type(void) {
    int ranks, size, input[] = {1, 2}, sum[2];
    MPI_Datatype pair;
    MPI_Request requests[2];
    MPI_Op op;
    OK(MPI_Comm_size(MPI_COMM_WORLD, &ranks));
    OK(MPI_Op_create(add_queried, 1, &op));
    OK(MPI_Type_contiguous(2, MPI_INT, &pair));
    OK(MPI_Type_commit(&pair));
    reduced = pair;
    OK(MPI_Allreduce_init(input, sum, 1, pair, op, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]));
    OK(MPI_Iallreduce(input, sum, 1, pair, op, MPI_COMM_WORLD, &requests[1]));
    OK(MPI_Type_free(&pair));
    OK(MPI_Op_free(&op));
    FAILS(MPI_Type_free(&reduced), MPI_ERR_TYPE, "it was freed");
    OK(MPI_Wait(&requests[1], MPI_STATUS_IGNORE));
    SAME(sum, (int[]){ranks, 2 * ranks});
    input[0] = 5;
    OK(MPI_Start(&requests[0]));
    OK(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
    SAME(sum, (int[]){5 * ranks, 2 * ranks});
    OK(MPI_Request_free(&requests[0]));
    FAILS(MPI_Type_size(reduced, &size), MPI_ERR_TYPE, "it was freed");
}

static void predefined_types_are_found_and_never_freed(void) {
    MPI_Datatype found, again;
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    OK(MPI_Type_get_name(MPI_LONG_LONG, name, &length));
    CHECK(strcmp(name, "MPI_LONG_LONG_INT") == 0);
    OK(MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, &found));
    CHECK(found == MPI_REAL8);
    FAILS(MPI_Type_free(&found), MPI_ERR_TYPE, "MPI_REAL8");
    OK(MPI_Type_get_value_index(MPI_SHORT, MPI_INT, &found));
    CHECK(found == MPI_SHORT_INT);
    OK(MPI_Type_create_f90_real(7, MPI_UNDEFINED, &found));
    OK(MPI_Type_create_f90_real(7, MPI_UNDEFINED, &again));
    CHECK(found == again);
    FAILS(MPI_Type_free(&found), MPI_ERR_TYPE, "predefined");
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    contents_outlive_the_members();
    large_counts_need_the_large_calls();
    deep_types_are_freed();
    packing_stays_inside_its_buffer();
    external32_has_its_own_sizes();
    local_reductions_touch_the_selected_elements();
    a_reduction_keeps_the_handle_of_a_freed_type();
    predefined_types_are_found_and_never_freed();
    return MPI_Finalize();
}
