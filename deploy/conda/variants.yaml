# As in environment.yml. Left alone, rattler-build takes a newer GCC.
cxx_compiler: [gxx]
cxx_compiler_version: ["15"]
c_stdlib: [sysroot]
c_stdlib_version: ["2.34"]
