// Handles and statuses as integers.

functions! {
    fn MPI_Comm_c2f(comm: MPI_Comm) -> MPI_Fint => handle::to_int;
    fn MPI_Comm_f2c(comm: MPI_Fint) -> MPI_Comm => handle::from_int::<Communicator>;
    fn MPI_Comm_fromint(comm: c_int) -> MPI_Comm => handle::from_int::<Communicator>;
    fn MPI_Comm_toint(comm: MPI_Comm) -> c_int => handle::to_int;
    fn MPI_Errhandler_c2f(errhandler: MPI_Errhandler) -> MPI_Fint => handle::to_int;
    fn MPI_Errhandler_f2c(
        errhandler: MPI_Fint,
    ) -> MPI_Errhandler => handle::from_int::<handler::Errhandler>;
    fn MPI_Errhandler_fromint(
        errhandler: c_int,
    ) -> MPI_Errhandler => handle::from_int::<handler::Errhandler>;
    fn MPI_Errhandler_toint(errhandler: MPI_Errhandler) -> c_int => handle::to_int;
    fn MPI_File_c2f(file: MPI_File) -> MPI_Fint => handle::to_int;
    fn MPI_File_f2c(file: MPI_Fint) -> MPI_File => handle::constant_from_int;
    fn MPI_File_fromint(file: c_int) -> MPI_File => handle::constant_from_int;
    fn MPI_File_toint(file: MPI_File) -> c_int => handle::to_int;
    fn MPI_Group_c2f(group: MPI_Group) -> MPI_Fint => handle::to_int;
    fn MPI_Group_f2c(group: MPI_Fint) -> MPI_Group => handle::from_int::<group::Members>;
    fn MPI_Group_fromint(group: c_int) -> MPI_Group => handle::from_int::<group::Members>;
    fn MPI_Group_toint(group: MPI_Group) -> c_int => handle::to_int;
    fn MPI_Info_c2f(info: MPI_Info) -> MPI_Fint => handle::to_int;
    fn MPI_Info_f2c(info: MPI_Fint) -> MPI_Info => handle::from_int::<info::Info>;
    fn MPI_Info_fromint(info: c_int) -> MPI_Info => handle::from_int::<info::Info>;
    fn MPI_Info_toint(info: MPI_Info) -> c_int => handle::to_int;
    fn MPI_Message_c2f(message: MPI_Message) -> MPI_Fint => handle::to_int;
    fn MPI_Message_f2c(message: MPI_Fint) -> MPI_Message => handle::from_int::<probe::Matched>;
    fn MPI_Message_fromint(message: c_int) -> MPI_Message => handle::from_int::<probe::Matched>;
    fn MPI_Message_toint(message: MPI_Message) -> c_int => handle::to_int;
    fn MPI_Op_c2f(op: MPI_Op) -> MPI_Fint => handle::to_int;
    fn MPI_Op_f2c(op: MPI_Fint) -> MPI_Op => handle::from_int::<op::Operation>;
    fn MPI_Op_fromint(op: c_int) -> MPI_Op => handle::from_int::<op::Operation>;
    fn MPI_Op_toint(op: MPI_Op) -> c_int => handle::to_int;
    fn MPI_Request_c2f(request: MPI_Request) -> MPI_Fint => handle::to_int;
    fn MPI_Request_f2c(request: MPI_Fint) -> MPI_Request => handle::from_int::<request::Pending>;
    fn MPI_Request_fromint(request: c_int) -> MPI_Request => handle::from_int::<request::Pending>;
    fn MPI_Request_toint(request: MPI_Request) -> c_int => handle::to_int;
    fn MPI_Session_c2f(session: MPI_Session) -> MPI_Fint => handle::to_int;
    fn MPI_Session_f2c(session: MPI_Fint) -> MPI_Session => handle::constant_from_int;
    fn MPI_Session_fromint(session: c_int) -> MPI_Session => handle::constant_from_int;
    fn MPI_Session_toint(session: MPI_Session) -> c_int => handle::to_int;
    #[anytime]
    fn MPI_Status_c2f(c_status: *const MPI_Status, f_status: *mut MPI_Fint) => status::to_fortran;
    #[anytime]
    fn MPI_Status_f2c(f_status: *const MPI_Fint, c_status: *mut MPI_Status) => status::from_fortran;
    fn MPI_Type_c2f(datatype: MPI_Datatype) -> MPI_Fint => handle::to_int;
    fn MPI_Type_f2c(datatype: MPI_Fint) -> MPI_Datatype => handle::from_int::<Type>;
    fn MPI_Type_fromint(datatype: c_int) -> MPI_Datatype => handle::from_int::<Type>;
    fn MPI_Type_toint(datatype: MPI_Datatype) -> c_int => handle::to_int;
    fn MPI_Win_c2f(win: MPI_Win) -> MPI_Fint => handle::to_int;
    fn MPI_Win_f2c(win: MPI_Fint) -> MPI_Win => handle::from_int::<Window>;
    fn MPI_Win_fromint(win: c_int) -> MPI_Win => handle::from_int::<Window>;
    fn MPI_Win_toint(win: MPI_Win) -> c_int => handle::to_int;
}
