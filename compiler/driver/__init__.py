"""From a file or a module to a running program: loading, the passes, the cache and native code."""
