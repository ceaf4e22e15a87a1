// Starting, ending and asking about the library.

functions! {
    #[anytime]
    fn MPI_Abi_get_fortran_booleans(
        logical_size: c_int, logical_true: *mut c_void, logical_false: *mut c_void,
        is_set: *mut c_int,
    );
    #[anytime]
    fn MPI_Abi_get_fortran_info(info: *mut MPI_Info) => environment::abi_fortran_info;
    #[anytime]
    fn MPI_Abi_get_info(info: *mut MPI_Info) => environment::abi_info;
    #[anytime]
    fn MPI_Abi_get_version(
        abi_major: *mut c_int, abi_minor: *mut c_int,
    ) => environment::abi_version;
    #[anytime]
    fn MPI_Abi_set_fortran_booleans(
        logical_size: c_int, logical_true: *mut c_void, logical_false: *mut c_void,
    );
    #[anytime]
    fn MPI_Abi_set_fortran_info(info: MPI_Info);
    #[anytime]
    fn MPI_Abort(comm: MPI_Comm, errorcode: c_int) on comm => environment::abort;
    fn MPI_Alloc_mem(size: MPI_Aint, info: MPI_Info, baseptr: *mut c_void) => memory::allocate;
    fn MPI_Finalize() => environment::finalize;
    #[anytime]
    fn MPI_Finalized(flag: *mut c_int) => environment::finalized;
    fn MPI_Free_mem(base: *mut c_void) => memory::free;
    fn MPI_Get_hw_resource_info(hw_info: *mut MPI_Info) => environment::hardware_info;
    #[anytime]
    fn MPI_Get_library_version(
        version: *mut c_char, resultlen: *mut c_int,
    ) => environment::library_version;
    fn MPI_Get_processor_name(
        name: *mut c_char, resultlen: *mut c_int,
    ) => environment::processor_name;
    #[anytime]
    fn MPI_Get_version(version: *mut c_int, subversion: *mut c_int) => environment::version;
    #[anytime]
    fn MPI_Init(argc: *mut c_int, argv: *mut *mut *mut c_char) => environment::init;
    #[anytime]
    fn MPI_Init_thread(
        argc: *mut c_int, argv: *mut *mut *mut c_char, required: c_int, provided: *mut c_int,
    ) => environment::init_thread;
    #[anytime]
    fn MPI_Initialized(flag: *mut c_int) => environment::initialized;
    fn MPI_Is_thread_main(flag: *mut c_int) => environment::is_thread_main;
    #[anytime]
    fn MPI_Pcontrol(level: c_int) => environment::pcontrol;
    fn MPI_Query_thread(provided: *mut c_int) => environment::query_thread;
    fn MPI_Wtick() -> f64 => environment::wtick;
    fn MPI_Wtime() -> f64 => environment::wtime;
}
