"""The kernel: namespaces, Landlock, seccomp, processes and terminals."""
