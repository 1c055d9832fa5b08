# Reading an attribute that a class keeps in `__slots__`, without looking its name up each time.

from cpython.ref cimport PyObject


cdef extern from *:
    """
    #include <structmember.h>
    static Py_ssize_t corrie_slot_offset(PyObject* cls, PyObject* descriptor) {
        if (!PyType_Check(cls) || !Py_IS_TYPE(descriptor, &PyMemberDescr_Type)) return 0;
        PyTypeObject* type = (PyTypeObject*)cls;
        PyMemberDef* member = ((PyMemberDescrObject*)descriptor)->d_member;
        int is_plain = type->tp_getattro == PyObject_GenericGetAttr && member->type == T_OBJECT_EX;
        return is_plain && PyType_IsSubtype(type, PyDescr_TYPE(descriptor)) ? member->offset : 0;
    }
    """
    # Where instances of exactly this class keep the attribute, or 0 if `getattr` must say.
    Py_ssize_t slot_offset "corrie_slot_offset"(object cls, object descriptor)


cdef inline object read_slot(object instance, Py_ssize_t offset, object default):
    cdef PyObject* value = (<PyObject**>(<char*><PyObject*>instance + offset))[0]
    return default if value == NULL else <object>value
