"""Object files and what goes with them: entry points, the manifest, the C header and libraries."""
