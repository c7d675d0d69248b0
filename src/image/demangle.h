// Readable names for C++ and Rust symbols. Thread-safe.
#pragma once

// Returns the name as a programmer would write it, for the caller to free. Symbol versions, clone
// suffixes (.cold, .isra.0, .llvm.N) and Rust hashes are dropped; C++ parameters are kept. A name
// that is not mangled, or is too long or too deep to demangle safely, keeps its spelling.
char *demangle(const char *symbol);
