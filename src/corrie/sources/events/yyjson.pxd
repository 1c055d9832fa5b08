# The parts of yyjson that are used. Its source comes from its package, when corrie is built.

from libc.stdint cimport int64_t, uint32_t


cdef extern from * nogil:
    """
    #define YYJSON_DISABLE_WRITER 1
    #define YYJSON_DISABLE_UTILS 1
    #define YYJSON_DISABLE_NON_STANDARD 1
    #define yyjson_api __attribute__((visibility("hidden")))
    #include "yyjson.c"
    #undef likely
    #undef unlikely
    """
    ctypedef struct yyjson_doc:
        yyjson_val* root
        size_t val_read

    ctypedef struct yyjson_val:
        pass

    ctypedef struct yyjson_alc:
        pass

    ctypedef struct yyjson_arr_iter:
        pass

    ctypedef struct yyjson_obj_iter:
        pass

    const uint32_t YYJSON_READ_NUMBER_AS_RAW, YYJSON_READ_BIGNUM_AS_RAW

    yyjson_alc* yyjson_alc_dyn_new()
    void yyjson_alc_dyn_free(yyjson_alc* allocator)
    yyjson_doc* yyjson_read_opts(char* text, size_t size, uint32_t flags, yyjson_alc*, void* error)
    void yyjson_doc_free(yyjson_doc* document)
    const char* yyjson_read_number(
        const char* text, yyjson_val* into, uint32_t flags, yyjson_alc*, void* error
    )

    bint yyjson_is_arr(yyjson_val* value)
    bint yyjson_is_bool(yyjson_val* value)
    bint yyjson_is_ctn(yyjson_val* value)
    bint yyjson_is_obj(yyjson_val* value)
    bint yyjson_is_raw(yyjson_val* value)
    bint yyjson_is_real(yyjson_val* value)
    bint yyjson_is_sint(yyjson_val* value)
    bint yyjson_is_str(yyjson_val* value)
    bint yyjson_is_true(yyjson_val* value)
    bint yyjson_is_uint(yyjson_val* value)

    size_t yyjson_get_len(yyjson_val* value)
    const char* yyjson_get_raw(yyjson_val* value)
    double yyjson_get_real(yyjson_val* value)
    int64_t yyjson_get_sint(yyjson_val* value)
    const char* yyjson_get_str(yyjson_val* value)
    bint yyjson_equals_strn(yyjson_val* value, const char* text, size_t size)

    yyjson_val* yyjson_arr_get(yyjson_val* array, size_t index)
    yyjson_arr_iter yyjson_arr_iter_with(yyjson_val* array)
    yyjson_val* yyjson_arr_iter_next(yyjson_arr_iter* items)
    yyjson_obj_iter yyjson_obj_iter_with(yyjson_val* object)
    yyjson_val* yyjson_obj_iter_next(yyjson_obj_iter* keys)
    yyjson_val* yyjson_obj_iter_get_val(yyjson_val* key)
