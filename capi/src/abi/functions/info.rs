// Info objects.

functions! {
    #[anytime]
    fn MPI_Info_create(info: *mut MPI_Info) => info::create;
    #[anytime]
    fn MPI_Info_create_env(
        argc: c_int, argv: *mut *mut c_char, info: *mut MPI_Info,
    ) => info::create_env;
    #[anytime]
    fn MPI_Info_delete(info: MPI_Info, key: *const c_char) => info::delete;
    #[anytime]
    fn MPI_Info_dup(info: MPI_Info, newinfo: *mut MPI_Info) => info::dup;
    #[anytime]
    fn MPI_Info_free(info: *mut MPI_Info) => info::free;
    #[anytime]
    fn MPI_Info_get(
        info: MPI_Info, key: *const c_char, valuelen: c_int, value: *mut c_char, flag: *mut c_int,
    ) => info::get;
    #[anytime]
    fn MPI_Info_get_nkeys(info: MPI_Info, nkeys: *mut c_int) => info::get_nkeys;
    #[anytime]
    fn MPI_Info_get_nthkey(info: MPI_Info, n: c_int, key: *mut c_char) => info::get_nthkey;
    #[anytime]
    fn MPI_Info_get_string(
        info: MPI_Info, key: *const c_char, buflen: *mut c_int, value: *mut c_char,
        flag: *mut c_int,
    ) => info::get_string;
    #[anytime]
    fn MPI_Info_get_valuelen(
        info: MPI_Info, key: *const c_char, valuelen: *mut c_int, flag: *mut c_int,
    ) => info::get_valuelen;
    #[anytime]
    fn MPI_Info_set(info: MPI_Info, key: *const c_char, value: *const c_char) => info::set;
}
