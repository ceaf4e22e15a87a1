// Requests and statuses.

functions! {
    fn MPI_Cancel(request: *mut MPI_Request) => request::cancel;
    fn MPI_Get_count | MPI_Get_count_c(
        status: *const MPI_Status, datatype: MPI_Datatype, count: *mut IntOrCount,
    ) => status::count;
    fn MPI_Get_elements | MPI_Get_elements_c(
        status: *const MPI_Status, datatype: MPI_Datatype, count: *mut IntOrCount,
    ) => status::elements;
    fn MPI_Get_elements_x(
        status: *const MPI_Status, datatype: MPI_Datatype, count: *mut MPI_Count,
    ) => status::elements;
    fn MPI_Grequest_complete(request: MPI_Request) => generalized::complete;
    fn MPI_Grequest_start(
        query_fn: Option<MPI_Grequest_query_function>, free_fn: Option<MPI_Grequest_free_function>,
        cancel_fn: Option<MPI_Grequest_cancel_function>, extra_state: *mut c_void,
        request: *mut MPI_Request,
    ) => generalized::start;
    fn MPI_Request_free(request: *mut MPI_Request) => request::free;
    fn MPI_Request_get_status(
        request: MPI_Request, flag: *mut c_int, status: *mut MPI_Status,
    ) => complete::status;
    fn MPI_Request_get_status_all(
        count: c_int, requests: *const MPI_Request, flag: *mut c_int, statuses: *mut MPI_Status,
    ) => complete::status_all;
    fn MPI_Request_get_status_any(
        count: c_int, requests: *const MPI_Request, index: *mut c_int, flag: *mut c_int,
        status: *mut MPI_Status,
    ) => complete::status_any;
    fn MPI_Request_get_status_some(
        incount: c_int, requests: *const MPI_Request, outcount: *mut c_int, indices: *mut c_int,
        statuses: *mut MPI_Status,
    ) => complete::status_some;
    fn MPI_Start(request: *mut MPI_Request) => request::start;
    fn MPI_Startall(count: c_int, requests: *mut MPI_Request) => request::start_all;
    fn MPI_Status_get_error(status: *const MPI_Status, error: *mut c_int) => status::error;
    fn MPI_Status_get_source(status: *const MPI_Status, source: *mut c_int) => status::source;
    fn MPI_Status_get_tag(status: *const MPI_Status, tag: *mut c_int) => status::tag;
    fn MPI_Status_set_cancelled(status: *mut MPI_Status, flag: c_int) => status::set_cancelled;
    fn MPI_Status_set_elements | MPI_Status_set_elements_c(
        status: *mut MPI_Status, datatype: MPI_Datatype, count: IntOrCount,
    ) => status::set_elements;
    fn MPI_Status_set_elements_x(
        status: *mut MPI_Status, datatype: MPI_Datatype, count: MPI_Count,
    ) => status::set_elements;
    fn MPI_Status_set_error(status: *mut MPI_Status, error: c_int) => status::set_error;
    fn MPI_Status_set_source(status: *mut MPI_Status, source: c_int) => status::set_source;
    fn MPI_Status_set_tag(status: *mut MPI_Status, tag: c_int) => status::set_tag;
    #[hot]
    fn MPI_Test(
        request: *mut MPI_Request, flag: *mut c_int, status: *mut MPI_Status,
    ) => complete::test;
    fn MPI_Test_cancelled(status: *const MPI_Status, flag: *mut c_int) => status::cancelled;
    fn MPI_Testall(
        count: c_int, requests: *mut MPI_Request, flag: *mut c_int, statuses: *mut MPI_Status,
    ) => complete::test_all;
    fn MPI_Testany(
        count: c_int, requests: *mut MPI_Request, index: *mut c_int, flag: *mut c_int,
        status: *mut MPI_Status,
    ) => complete::test_any;
    fn MPI_Testsome(
        incount: c_int, requests: *mut MPI_Request, outcount: *mut c_int, indices: *mut c_int,
        statuses: *mut MPI_Status,
    ) => complete::test_some;
    #[hot]
    fn MPI_Wait(request: *mut MPI_Request, status: *mut MPI_Status) => complete::wait;
    #[hot]
    fn MPI_Waitall(
        count: c_int, requests: *mut MPI_Request, statuses: *mut MPI_Status,
    ) => complete::wait_all;
    fn MPI_Waitany(
        count: c_int, requests: *mut MPI_Request, index: *mut c_int, status: *mut MPI_Status,
    ) => complete::wait_any;
    fn MPI_Waitsome(
        incount: c_int, requests: *mut MPI_Request, outcount: *mut c_int, indices: *mut c_int,
        statuses: *mut MPI_Status,
    ) => complete::wait_some;
}
