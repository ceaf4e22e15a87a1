//! The predefined types.

use std::fmt;

/// Declares the elements, each with its size, its alignment and its name in messages.
macro_rules! elements {
    ($($(#[$doc:meta])* $name:ident = $size:literal, $align:literal, $text:literal;)*) => {
        /// A predefined type. MPI's types that behave alike, such as `MPI_LONG` and
        /// `MPI_INT64_T`, are one element.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum Element {
            $(#[doc = concat!("`", $text, "`.")] $(#[$doc])* $name,)*
        }

        impl Element {
            /// Every element, in the order of their codes.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// Its bytes of data.
            #[inline]
            pub const fn size(self) -> usize {
                match self { $(Self::$name => $size,)* }
            }

            /// What C aligns it to.
            #[inline]
            pub(crate) const fn align(self) -> usize {
                match self { $(Self::$name => $align,)* }
            }
        }

        impl fmt::Display for Element {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$name => $text,)* })
            }
        }
    };
}

elements! {
    Byte = 1, 1, "MPI_BYTE";
    Char = 1, 1, "MPI_CHAR";
    Bool = 1, 1, "MPI_C_BOOL";
    I8 = 1, 1, "MPI_INT8_T";
    U8 = 1, 1, "MPI_UINT8_T";
    I16 = 2, 2, "MPI_INT16_T";
    U16 = 2, 2, "MPI_UINT16_T";
    I32 = 4, 4, "MPI_INT32_T";
    U32 = 4, 4, "MPI_UINT32_T";
    I64 = 8, 8, "MPI_INT64_T";
    U64 = 8, 8, "MPI_UINT64_T";
    I128 = 16, 16, "MPI_INTEGER16";
    /// It can be moved but not reduced.
    F16 = 2, 2, "MPI_REAL2";
    F32 = 4, 4, "MPI_FLOAT";
    F64 = 8, 8, "MPI_DOUBLE";
    F128 = 16, 16, "MPI_REAL16";
    /// It can be reduced on x86-64 and 64-bit Arm only.
    LongDouble = 16, 16, "MPI_LONG_DOUBLE";
    /// It can be moved but not reduced.
    ComplexF16 = 4, 2, "MPI_COMPLEX4";
    ComplexF32 = 8, 4, "MPI_C_FLOAT_COMPLEX";
    ComplexF64 = 16, 8, "MPI_C_DOUBLE_COMPLEX";
    ComplexF128 = 32, 16, "MPI_COMPLEX32";
    /// It can be reduced on x86-64 and 64-bit Arm only.
    ComplexLongDouble = 32, 16, "MPI_C_LONG_DOUBLE_COMPLEX";
    FloatInt = 8, 4, "MPI_FLOAT_INT";
    DoubleInt = 12, 8, "MPI_DOUBLE_INT";
    LongInt = 12, 8, "MPI_LONG_INT";
    TwoInt = 8, 4, "MPI_2INT";
    /// The only element with a hole: two bytes, between its members.
    ShortInt = 6, 4, "MPI_SHORT_INT";
    /// It can be reduced on x86-64 and 64-bit Arm only.
    LongDoubleInt = 20, 16, "MPI_LONG_DOUBLE_INT";
    TwoF32 = 8, 4, "MPI_2REAL";
    TwoF64 = 16, 8, "MPI_2DOUBLE_PRECISION";
}

impl Element {
    /// From its first byte of data to its last.
    #[inline]
    pub const fn width(self) -> usize {
        match self {
            Self::ShortInt => 8,
            _ => self.size(),
        }
    }

    /// From one element of a C array to the next.
    #[inline]
    pub const fn extent(self) -> usize {
        self.width().next_multiple_of(self.align())
    }

    /// Whether an array of it has no padding.
    #[inline]
    pub const fn is_dense(self) -> bool {
        self.size() == self.extent()
    }

    /// The value and the index that a pair for `MPI_MINLOC` and `MPI_MAXLOC` consists of.
    pub const fn members(self) -> Option<[Self; 2]> {
        Some(match self {
            Self::FloatInt => [Self::F32, Self::I32],
            Self::DoubleInt => [Self::F64, Self::I32],
            Self::LongInt => [Self::I64, Self::I32],
            Self::TwoInt => [Self::I32, Self::I32],
            Self::ShortInt => [Self::I16, Self::I32],
            Self::LongDoubleInt => [Self::LongDouble, Self::I32],
            Self::TwoF32 => [Self::F32, Self::F32],
            Self::TwoF64 => [Self::F64, Self::F64],
            _ => return None,
        })
    }

    /// Its name on the wire.
    #[inline]
    pub const fn code(self) -> u8 {
        self as u8
    }

    /// The element that has `code`.
    #[inline]
    pub(crate) fn from_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code)).copied()
    }
}
