//! The element that each predefined datatype stands for.

use farside_rma::datatype::Element::{self, *};

use crate::abi::*;

/// Fortran's types have the sizes that its compilers give them by default.
pub const ELEMENTS: &[(Element, &[MPI_Datatype])] = &[
    (Byte, &[MPI_BYTE, MPI_PACKED]),
    (Char, &[MPI_CHAR, MPI_CHARACTER]),
    (Bool, &[MPI_C_BOOL, MPI_CXX_BOOL, MPI_LOGICAL1]),
    (I8, &[MPI_INT8_T, MPI_SIGNED_CHAR, MPI_INTEGER1]),
    (U8, &[MPI_UINT8_T, MPI_UNSIGNED_CHAR]),
    (I16, &[MPI_INT16_T, MPI_SHORT, MPI_INTEGER2, MPI_LOGICAL2]),
    (U16, &[MPI_UINT16_T, MPI_UNSIGNED_SHORT]),
    (I32, &[MPI_INT32_T, MPI_INT, MPI_WCHAR, MPI_INTEGER, MPI_INTEGER4, MPI_LOGICAL, MPI_LOGICAL4]),
    (U32, &[MPI_UINT32_T, MPI_UNSIGNED]),
    (I64, &[MPI_INT64_T, MPI_LONG, MPI_LONG_LONG, MPI_AINT, MPI_COUNT, MPI_OFFSET]),
    (I64, &[MPI_INTEGER8, MPI_LOGICAL8]),
    (U64, &[MPI_UINT64_T, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG]),
    (I128, &[MPI_INTEGER16, MPI_LOGICAL16]),
    (F16, &[MPI_REAL2]),
    (F32, &[MPI_FLOAT, MPI_REAL, MPI_REAL4]),
    (F64, &[MPI_DOUBLE, MPI_DOUBLE_PRECISION, MPI_REAL8]),
    (F128, &[MPI_REAL16]),
    (LongDouble, &[MPI_LONG_DOUBLE]),
    (ComplexF16, &[MPI_COMPLEX4]),
    (ComplexF32, &[MPI_C_FLOAT_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_COMPLEX, MPI_COMPLEX8]),
    (
        ComplexF64,
        &[MPI_C_DOUBLE_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX16],
    ),
    (ComplexF128, &[MPI_COMPLEX32]),
    (ComplexLongDouble, &[MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX]),
    (FloatInt, &[MPI_FLOAT_INT]),
    (DoubleInt, &[MPI_DOUBLE_INT]),
    (LongInt, &[MPI_LONG_INT]),
    (TwoInt, &[MPI_2INT, MPI_2INTEGER]),
    (ShortInt, &[MPI_SHORT_INT]),
    (LongDoubleInt, &[MPI_LONG_DOUBLE_INT]),
    (TwoF32, &[MPI_2REAL]),
    (TwoF64, &[MPI_2DOUBLE_PRECISION]),
];

/// A predefined datatype whose arrays have no padding.
#[derive(Clone, Copy)]
pub struct Dense {
    pub element: Element,
    pub size: u8,
}

/// By handle, from `MPI_DATATYPE_NULL` on. A size of zero stands for none.
static DENSE: [Dense; 256] = {
    let mut table = [Dense { element: Byte, size: 0 }; 256];
    let mut rows = ELEMENTS;
    while let &[(element, mut handles), ref rest @ ..] = rows {
        while let [handle, others @ ..] = handles {
            let size = if element.is_dense() { element.size() as u8 } else { 0 };
            table[handle.0 - MPI_DATATYPE_NULL.0] = Dense { element, size };
            handles = others;
        }
        rows = rest;
    }
    table
};

/// For fast paths: what `handle` is, if it is predefined and dense.
#[inline(always)]
pub fn dense(handle: MPI_Datatype) -> Option<Dense> {
    DENSE.get(handle.0.wrapping_sub(MPI_DATATYPE_NULL.0)).copied().filter(|dense| dense.size != 0)
}
