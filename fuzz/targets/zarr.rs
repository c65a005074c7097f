#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| batchwell_fuzz::folder(bytes));
