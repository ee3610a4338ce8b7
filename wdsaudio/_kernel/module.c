// The Python module, built once for each instruction set. It lends buffers to a call and drops the GIL.
#include <Python.h>
#include <string.h>

#include "calls.h"
#include "opus.h"

#define JOINED(a, b) a##b
#define INITIALISER(name) JOINED(PyInit_, name)
#define QUOTED(name) #name
#define TEXT(name) QUOTED(name)

typedef struct {
    Py_buffer *views;
    Buffer *buffers;
    size_t count, capacity;
} Loans;

static bool borrow(Loans *loans, PyObject *object, bool written) {
    if (!object) return false;
    if (loans->count == loans->capacity) {
        PyErr_SetString(PyExc_RuntimeError, "A list grew during a call of the kernel.");
        return false;
    }
    Py_buffer *view = &loans->views[loans->count];
    if (PyObject_GetBuffer(object, view, written ? PyBUF_WRITABLE : PyBUF_SIMPLE)) return false;
    loans->buffers[loans->count++] = (Buffer){view->buf, (size_t)view->len};
    return true;
}

static bool is_list(char kind) { return kind == 'R' || kind == 'W'; }

static bool borrow_arguments(Loans *loans, const char *kinds, PyObject *const *objects, Argument *arguments) {
    for (size_t at = 0; kinds[at]; at++) {
        Py_ssize_t count = is_list(kinds[at]) ? PyList_Size(objects[at]) : 1;
        arguments[at] = (Argument){loans->buffers + loans->count, (size_t)count};
        for (Py_ssize_t item = 0; item < count; item++) {
            PyObject *object = is_list(kinds[at]) ? PyList_GetItem(objects[at], item) : objects[at];
            if (!borrow(loans, object, kinds[at] == 'w' || kinds[at] == 'W')) return false;
        }
    }
    return true;
}

static PyObject *run_with_loans(const Call *call, Loans *loans, PyObject *scratch, PyObject *const *objects) {
    Argument arguments[MAX_ARGUMENTS];
    if (!borrow(loans, scratch, true) || !borrow_arguments(loans, call->arguments, objects, arguments)) return NULL;
    int64_t result;
    Py_BEGIN_ALLOW_THREADS
    result = call->run(arguments, (Scratch){loans->buffers[0].data, loans->buffers[0].size});
    Py_END_ALLOW_THREADS
    return PyLong_FromLongLong(result);
}

// run(name, scratch, *arguments)
static PyObject *run(PyObject *Py_UNUSED(module), PyObject *const *objects, Py_ssize_t count) {
    const char *name = count >= 2 ? PyUnicode_AsUTF8AndSize(objects[0], NULL) : "";
    if (!name) return NULL;
    const Call *call = find_call(name);
    if (!call || strlen(call->arguments) != (size_t)count - 2)
        return PyErr_Format(PyExc_TypeError, "The kernel has no call '%s' with these arguments. Build it again.", name);
    Loans loans = {.capacity = 1};
    for (size_t at = 0; call->arguments[at]; at++) {
        Py_ssize_t items = is_list(call->arguments[at]) ? PyList_Size(objects[2 + at]) : 1;
        if (items < 0) return NULL;
        loans.capacity += (size_t)items;
    }
    loans.views = PyMem_Malloc(loans.capacity * (sizeof(Py_buffer) + sizeof(Buffer)));
    if (!loans.views) return PyErr_NoMemory();
    loans.buffers = (Buffer *)(loans.views + loans.capacity);
    PyObject *result = run_with_loans(call, &loans, objects[1], objects + 2);
    for (size_t at = 0; at < loans.count; at++) PyBuffer_Release(&loans.views[at]);
    PyMem_Free(loans.views);
    return result;
}

static PyObject *has_avx2(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
#if defined(__x86_64__)
    return PyBool_FromLong(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"));
#else
    return PyBool_FromLong(0);
#endif
}

// use_libopus(addresses), where the bytes are those of a Libopus.
static PyObject *use_libopus(PyObject *Py_UNUSED(module), PyObject *addresses) {
    if (PyBytes_Size(addresses) != sizeof libopus) return PyErr_Format(PyExc_TypeError, "Build the kernel again.");
    if (!libopus.decode) memcpy(&libopus, PyBytes_AsString(addresses), sizeof libopus);
    Py_RETURN_NONE;
}

static PyMethodDef FUNCTIONS[] = {
    {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL, NULL},
    {"use_libopus", use_libopus, METH_O, NULL},
    {"has_avx2", has_avx2, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef_Slot SLOTS[] = {
#if defined(Py_GIL_DISABLED)
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},  // Otherwise importing the module would turn the GIL back on.
#endif
    {0},
};

static PyModuleDef DEFINITION = {PyModuleDef_HEAD_INIT, .m_name = TEXT(MODULE), .m_methods = FUNCTIONS,
                                 .m_slots = SLOTS};

PyMODINIT_FUNC INITIALISER(MODULE)(void) { return PyModuleDef_Init(&DEFINITION); }
