// The types that are neither handles nor callbacks.

aliases! {
    MPI_Aint = isize,
    MPI_Offset = i64,
    MPI_Count = i64,
    MPI_Fint = c_int,
}

structure! {
    MPI_Status {
        MPI_SOURCE: c_int,
        MPI_TAG: c_int,
        MPI_ERROR: c_int,
        MPI_internal: [c_int; 5],
    }
}

enumerations! {
    MPI_T_cb_safety {
        MPI_T_CB_REQUIRE_NONE = 0,
        MPI_T_CB_REQUIRE_MPI_RESTRICTED = 3,
        MPI_T_CB_REQUIRE_THREAD_SAFE = 15,
        MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE = 63,
    }
    MPI_T_source_order {
        MPI_T_SOURCE_ORDERED = 1,
        MPI_T_SOURCE_UNORDERED = 2,
    }
}
