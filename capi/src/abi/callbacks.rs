// The functions that programs pass to the library.

callbacks! {
    fn MPI_User_function(
        invec: *mut c_void, inoutvec: *mut c_void, len: *mut c_int, datatype: *mut MPI_Datatype,
    );
    fn MPI_User_function_c(
        invec: *mut c_void, inoutvec: *mut c_void, len: *mut MPI_Count, datatype: *mut MPI_Datatype,
    );
    fn MPI_Grequest_query_function(extra_state: *mut c_void, status: *mut MPI_Status) -> c_int;
    fn MPI_Grequest_free_function(extra_state: *mut c_void) -> c_int;
    fn MPI_Grequest_cancel_function(extra_state: *mut c_void, complete: c_int) -> c_int;
    fn MPI_Copy_function(
        comm: MPI_Comm, keyval: c_int, extra_state: *mut c_void, attribute_val_in: *mut c_void,
        attribute_val_out: *mut c_void, flag: *mut c_int,
    ) -> c_int;
    fn MPI_Delete_function(
        comm: MPI_Comm, keyval: c_int, attribute_val: *mut c_void, extra_state: *mut c_void,
    ) -> c_int;
    fn MPI_Comm_copy_attr_function(
        comm: MPI_Comm, keyval: c_int, extra_state: *mut c_void, attribute_val_in: *mut c_void,
        attribute_val_out: *mut c_void, flag: *mut c_int,
    ) -> c_int;
    fn MPI_Comm_delete_attr_function(
        comm: MPI_Comm, keyval: c_int, attribute_val: *mut c_void, extra_state: *mut c_void,
    ) -> c_int;
    fn MPI_Type_copy_attr_function(
        datatype: MPI_Datatype, keyval: c_int, extra_state: *mut c_void,
        attribute_val_in: *mut c_void, attribute_val_out: *mut c_void, flag: *mut c_int,
    ) -> c_int;
    fn MPI_Type_delete_attr_function(
        datatype: MPI_Datatype, keyval: c_int, attribute_val: *mut c_void, extra_state: *mut c_void,
    ) -> c_int;
    fn MPI_Win_copy_attr_function(
        win: MPI_Win, keyval: c_int, extra_state: *mut c_void, attribute_val_in: *mut c_void,
        attribute_val_out: *mut c_void, flag: *mut c_int,
    ) -> c_int;
    fn MPI_Win_delete_attr_function(
        win: MPI_Win, keyval: c_int, attribute_val: *mut c_void, extra_state: *mut c_void,
    ) -> c_int;
    fn MPI_Datarep_extent_function(
        datatype: MPI_Datatype, extent: *mut MPI_Aint, extra_state: *mut c_void,
    ) -> c_int;
    fn MPI_Datarep_conversion_function(
        userbuf: *mut c_void, datatype: MPI_Datatype, count: c_int, filebuf: *mut c_void,
        position: MPI_Offset, extra_state: *mut c_void,
    ) -> c_int;
    fn MPI_Datarep_conversion_function_c(
        userbuf: *mut c_void, datatype: MPI_Datatype, count: MPI_Count, filebuf: *mut c_void,
        position: MPI_Offset, extra_state: *mut c_void,
    ) -> c_int;
    fn MPI_Comm_errhandler_function(comm: *mut MPI_Comm, error_code: *mut c_int) and more;
    fn MPI_File_errhandler_function(file: *mut MPI_File, error_code: *mut c_int) and more;
    fn MPI_Win_errhandler_function(win: *mut MPI_Win, error_code: *mut c_int) and more;
    fn MPI_Session_errhandler_function(session: *mut MPI_Session, error_code: *mut c_int) and more;
    fn MPI_T_event_cb_function(
        event_instance: MPI_T_event_instance, event_registration: MPI_T_event_registration,
        cb_safety: MPI_T_cb_safety, user_data: *mut c_void,
    );
    fn MPI_T_event_free_cb_function(
        event_registration: MPI_T_event_registration, cb_safety: MPI_T_cb_safety,
        user_data: *mut c_void,
    );
    fn MPI_T_event_dropped_cb_function(
        count: MPI_Count, event_registration: MPI_T_event_registration, source_index: c_int,
        cb_safety: MPI_T_cb_safety, user_data: *mut c_void,
    );
}

predefined_callbacks! {
    MPI_NULL_COPY_FN: MPI_Copy_function = 0,
    MPI_DUP_FN: MPI_Copy_function = 1,
    MPI_NULL_DELETE_FN: MPI_Delete_function = 0,
    MPI_COMM_NULL_COPY_FN: MPI_Comm_copy_attr_function = 0,
    MPI_COMM_DUP_FN: MPI_Comm_copy_attr_function = 1,
    MPI_COMM_NULL_DELETE_FN: MPI_Comm_delete_attr_function = 0,
    MPI_TYPE_NULL_COPY_FN: MPI_Type_copy_attr_function = 0,
    MPI_TYPE_DUP_FN: MPI_Type_copy_attr_function = 1,
    MPI_TYPE_NULL_DELETE_FN: MPI_Type_delete_attr_function = 0,
    MPI_WIN_NULL_COPY_FN: MPI_Win_copy_attr_function = 0,
    MPI_WIN_DUP_FN: MPI_Win_copy_attr_function = 1,
    MPI_WIN_NULL_DELETE_FN: MPI_Win_delete_attr_function = 0,
    MPI_CONVERSION_FN_NULL: MPI_Datarep_conversion_function = 0,
    MPI_CONVERSION_FN_NULL_C: MPI_Datarep_conversion_function_c = 0,
}

aliases! {
    MPI_Comm_errhandler_fn = MPI_Comm_errhandler_function,
    MPI_File_errhandler_fn = MPI_File_errhandler_function,
    MPI_Session_errhandler_fn = MPI_Session_errhandler_function,
    MPI_Win_errhandler_fn = MPI_Win_errhandler_function,
    MPI_Handler_function = MPI_Comm_errhandler_function,
}
