//! EC2's vCPU quotas.

/// Each quota's code, its instance families, and whether it is for Spot.
pub(crate) const QUOTAS: [(&str, &str, bool); 16] = [
    ("L-1216C47A", "m a c d h i im is r t z", false),
    ("L-34B43A08", "m a c d h i im is r t z", true),
    ("L-DB2E81BA", "g gr vt", false),
    ("L-3819A6DF", "g gr vt", true),
    ("L-6E869C2A", "dl", false),
    ("L-85EED4F7", "dl", true),
    ("L-74FC7D96", "f", false),
    ("L-88CF9481", "f", true),
    ("L-1945791B", "inf", false),
    ("L-B5D1601B", "inf", true),
    ("L-7295265B", "x", false),
    ("L-E3A00192", "x", true),
    ("L-F7808C92", "hpc", false),
    ("L-417A185B", "p", false),
    ("L-2C3B7624", "trn", false),
    ("L-43DA4232", "u", false),
];
