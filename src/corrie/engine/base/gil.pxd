# Releasing the GIL only for loops that are long enough to be worth it.
#
# Beside a busy thread, taking the GIL back costs 5 ms, and a small delta passes through dozens of
# loops. Cython cannot make `with nogil` conditional, so the two calls behind it are wrapped: put
# `release_gil_if_long(count)` right before the block, and it keeps the GIL if `count` is small.

cdef extern from *:
    """
    static int corrie_keeps_gil;
    static inline void corrie_will_loop(size_t count) { corrie_keeps_gil = count < 8192; }
    static inline PyThreadState* corrie_save_thread(void) {
        if (!corrie_keeps_gil) return PyEval_SaveThread();
        corrie_keeps_gil = 0;
        return NULL;
    }
    static inline void corrie_restore_thread(PyThreadState* thread) {
        if (thread) PyEval_RestoreThread(thread);
    }
    #define PyEval_SaveThread corrie_save_thread
    #define PyEval_RestoreThread corrie_restore_thread
    """
    void release_gil_if_long "corrie_will_loop"(size_t count)
