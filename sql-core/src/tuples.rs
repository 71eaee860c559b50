//! Stamps out an implementation for each size of tuple.

/// Calls `$apply!(0 A 1 B ...)` for tuples of 1 to 24 items.
macro_rules! for_each_tuple {
    ($apply:ident) => {
        for_each_tuple!($apply []
            0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H 8 I 9 J 10 K 11 L
            12 M 13 N 14 O 15 P 16 Q 17 R 18 S 19 T 20 U 21 V 22 W 23 X);
    };
    ($apply:ident [$($done:tt)*]) => {};
    ($apply:ident [$($done:tt)*] $index:tt $item:ident $($rest:tt)*) => {
        $apply!($($done)* $index $item);
        for_each_tuple!($apply [$($done)* $index $item] $($rest)*);
    };
}
