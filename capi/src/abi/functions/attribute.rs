// Attributes and names of objects.

functions! {
    fn MPI_Attr_delete(comm: MPI_Comm, keyval: c_int) on comm => attribute::delete::<Communicator>;
    fn MPI_Attr_get(
        comm: MPI_Comm, keyval: c_int, attribute_val: *mut c_void, flag: *mut c_int,
    ) on comm => attribute::get::<Communicator>;
    fn MPI_Attr_put(
        comm: MPI_Comm, keyval: c_int, attribute_val: *mut c_void,
    ) on comm => attribute::set::<Communicator>;
    fn MPI_Comm_create_keyval(
        comm_copy_attr_fn: Option<MPI_Comm_copy_attr_function>,
        comm_delete_attr_fn: Option<MPI_Comm_delete_attr_function>, comm_keyval: *mut c_int,
        extra_state: *mut c_void,
    ) => attribute::create_key::<Communicator>;
    fn MPI_Comm_delete_attr(
        comm: MPI_Comm, comm_keyval: c_int,
    ) on comm => attribute::delete::<Communicator>;
    fn MPI_Comm_free_keyval(comm_keyval: *mut c_int) => attribute::free_key::<Communicator>;
    fn MPI_Comm_get_attr(
        comm: MPI_Comm, comm_keyval: c_int, attribute_val: *mut c_void, flag: *mut c_int,
    ) on comm => attribute::get::<Communicator>;
    fn MPI_Comm_get_name(
        comm: MPI_Comm, comm_name: *mut c_char, resultlen: *mut c_int,
    ) on comm => attribute::get_name::<Communicator>;
    fn MPI_Comm_set_attr(
        comm: MPI_Comm, comm_keyval: c_int, attribute_val: *mut c_void,
    ) on comm => attribute::set::<Communicator>;
    fn MPI_Comm_set_name(
        comm: MPI_Comm, comm_name: *const c_char,
    ) on comm => attribute::set_name::<Communicator>;
    fn MPI_Keyval_create(
        copy_fn: Option<MPI_Copy_function>, delete_fn: Option<MPI_Delete_function>,
        keyval: *mut c_int, extra_state: *mut c_void,
    ) => attribute::create_key::<Communicator>;
    fn MPI_Keyval_free(keyval: *mut c_int) => attribute::free_key::<Communicator>;
    fn MPI_Type_create_keyval(
        type_copy_attr_fn: Option<MPI_Type_copy_attr_function>,
        type_delete_attr_fn: Option<MPI_Type_delete_attr_function>, type_keyval: *mut c_int,
        extra_state: *mut c_void,
    ) => attribute::create_key::<Type>;
    fn MPI_Type_delete_attr(
        datatype: MPI_Datatype, type_keyval: c_int,
    ) => attribute::delete::<Type>;
    fn MPI_Type_free_keyval(type_keyval: *mut c_int) => attribute::free_key::<Type>;
    fn MPI_Type_get_attr(
        datatype: MPI_Datatype, type_keyval: c_int, attribute_val: *mut c_void, flag: *mut c_int,
    ) => attribute::get::<Type>;
    fn MPI_Type_get_name(
        datatype: MPI_Datatype, type_name: *mut c_char, resultlen: *mut c_int,
    ) => attribute::get_name::<Type>;
    fn MPI_Type_set_attr(
        datatype: MPI_Datatype, type_keyval: c_int, attribute_val: *mut c_void,
    ) => attribute::set::<Type>;
    fn MPI_Type_set_name(
        datatype: MPI_Datatype, type_name: *const c_char,
    ) => attribute::set_name::<Type>;
    fn MPI_Win_create_keyval(
        win_copy_attr_fn: Option<MPI_Win_copy_attr_function>,
        win_delete_attr_fn: Option<MPI_Win_delete_attr_function>, win_keyval: *mut c_int,
        extra_state: *mut c_void,
    ) => attribute::create_key::<Window>;
    fn MPI_Win_delete_attr(win: MPI_Win, win_keyval: c_int) on win => attribute::delete::<Window>;
    fn MPI_Win_free_keyval(win_keyval: *mut c_int) => attribute::free_key::<Window>;
    fn MPI_Win_get_attr(
        win: MPI_Win, win_keyval: c_int, attribute_val: *mut c_void, flag: *mut c_int,
    ) on win => attribute::get::<Window>;
    fn MPI_Win_get_name(
        win: MPI_Win, win_name: *mut c_char, resultlen: *mut c_int,
    ) on win => attribute::get_name::<Window>;
    fn MPI_Win_set_attr(
        win: MPI_Win, win_keyval: c_int, attribute_val: *mut c_void,
    ) on win => attribute::set::<Window>;
    fn MPI_Win_set_name(
        win: MPI_Win, win_name: *const c_char,
    ) on win => attribute::set_name::<Window>;
}
