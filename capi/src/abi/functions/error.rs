// Error handlers, classes and codes.

functions! {
    #[anytime]
    fn MPI_Add_error_class(errorclass: *mut c_int) => error::code::add_class;
    #[anytime]
    fn MPI_Add_error_code(errorclass: c_int, errorcode: *mut c_int) => error::code::add_code;
    #[anytime]
    fn MPI_Add_error_string(errorcode: c_int, string: *const c_char) => error::code::add_string;
    fn MPI_Comm_call_errhandler(
        comm: MPI_Comm, errorcode: c_int,
    ) on comm => handler::call::<Communicator>;
    fn MPI_Comm_create_errhandler(
        comm_errhandler_fn: Option<MPI_Comm_errhandler_function>, errhandler: *mut MPI_Errhandler,
    ) => handler::create::<Communicator>;
    fn MPI_Comm_get_errhandler(
        comm: MPI_Comm, errhandler: *mut MPI_Errhandler,
    ) on comm => handler::get::<Communicator>;
    fn MPI_Comm_set_errhandler(
        comm: MPI_Comm, errhandler: MPI_Errhandler,
    ) on comm => handler::set::<Communicator>;
    #[anytime]
    fn MPI_Errhandler_free(errhandler: *mut MPI_Errhandler) => handler::free;
    #[anytime]
    fn MPI_Error_class(errorcode: c_int, errorclass: *mut c_int) => error::code::class;
    #[anytime]
    fn MPI_Error_string(
        errorcode: c_int, string: *mut c_char, resultlen: *mut c_int,
    ) => error::code::string;
    #[anytime]
    fn MPI_Remove_error_class(errorclass: c_int) => error::code::remove_class;
    #[anytime]
    fn MPI_Remove_error_code(errorcode: c_int) => error::code::remove_code;
    #[anytime]
    fn MPI_Remove_error_string(errorcode: c_int) => error::code::remove_string;
    fn MPI_Win_call_errhandler(win: MPI_Win, errorcode: c_int) on win => handler::call::<Window>;
    fn MPI_Win_create_errhandler(
        win_errhandler_fn: Option<MPI_Win_errhandler_function>, errhandler: *mut MPI_Errhandler,
    ) => handler::create::<Window>;
    fn MPI_Win_get_errhandler(
        win: MPI_Win, errhandler: *mut MPI_Errhandler,
    ) on win => handler::get::<Window>;
    fn MPI_Win_set_errhandler(
        win: MPI_Win, errhandler: MPI_Errhandler,
    ) on win => handler::set::<Window>;
}
