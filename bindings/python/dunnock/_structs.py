"""The types of dunnock.h, under their names there. Tests compare each layout with the C compiler's."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_float,
    c_int,
    c_int32,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
    sizeof,
)
from typing import Any

DNK_ENCODE_ADD_SPECIAL = 1
DNK_ENCODE_PLAIN = 2

dnk_progress_fn = CFUNCTYPE(c_bool, c_void_p, c_uint64, c_uint64)


def _fields(**types: Any) -> list[tuple[str, Any]]:
    return list(types.items())


class _Sized(Structure):
    def __init__(self, **fields: Any) -> None:
        super().__init__(sizeof(self), **fields)


class dnk_error(Structure):
    _fields_ = _fields(message=c_char * 512)


class dnk_device_info(_Sized):
    _fields_ = _fields(
        struct_size=c_uint32, available=c_bool, kind=c_char_p, description=c_char * 256, variants=c_char * 128
    )


class dnk_model_options(_Sized):
    _fields_ = _fields(
        struct_size=c_uint32,
        threads=c_uint32,
        context=c_uint32,
        chunk=c_uint32,
        group=c_uint32,
        device=c_char_p,
        weights=c_char_p,
        kv=c_char_p,
        variant=c_char_p,
        cache_dir=c_char_p,
        progress=dnk_progress_fn,
        user_data=c_void_p,
        priority=c_char_p,
        npu_mode=c_char_p,
        soc=c_uint32,
        responsiveness=c_float,
        memory_limit=c_uint64,
        calibration=c_char_p,
        no_mmap=c_bool,
    )


class dnk_model_info(_Sized):
    _fields_ = _fields(
        struct_size=c_uint32,
        vocabulary=c_uint32,
        context=c_uint32,
        chunk=c_uint32,
        threads=c_uint32,
        group=c_uint32,
        parameters=c_uint64,
        weight_bytes=c_uint64,
        architecture=c_char_p,
        device=c_char_p,
        weights=c_char_p,
        kv=c_char_p,
        notes=c_char_p,
        shifts_in_place=c_bool,
    )


class dnk_chat(_Sized):
    _fields_ = _fields(
        struct_size=c_uint32,
        parse_special=c_bool,
        messages=c_void_p,
        message_count=c_size_t,
        json=c_char_p,
        template_source=c_char_p,
        fit_tools=c_bool,
        context=c_size_t,
    )


class dnk_sequence_options(_Sized):
    _fields_ = _fields(struct_size=c_uint32, max_tokens=c_uint32, keep=c_uint32, shift=c_bool)


class dnk_saved(_Sized):
    _fields_ = _fields(struct_size=c_uint32, cached=c_size_t, note=c_char * 256)


class dnk_token_value(Structure):
    _fields_ = _fields(token=c_int32, value=c_float)


class dnk_reply_options(_Sized):
    _fields_ = _fields(
        struct_size=c_uint32,
        max_tokens=c_uint32,
        temperature=c_float,
        top_k=c_uint32,
        top_p=c_float,
        min_p=c_float,
        seed=c_uint64,
        stop=POINTER(c_char_p),
        stop_count=c_size_t,
        draft=c_void_p,
        lookup=c_bool,
        biases=POINTER(dnk_token_value),
        bias_count=c_size_t,
        presence_penalty=c_float,
        frequency_penalty=c_float,
        top_logprobs=c_uint32,
        logprobs=c_bool,
        json_schema=c_char_p,
        chat=POINTER(dnk_chat),
        tool_name=c_char_p,
        tool_required=c_bool,
        single_call=c_bool,
    )


class dnk_tool_call(Structure):
    _fields_ = _fields(name=c_char_p, arguments=c_char_p)


class dnk_piece(_Sized):
    _fields_ = _fields(
        struct_size=c_uint32,
        token=c_int32,
        finish=c_int,
        text=c_void_p,
        size=c_size_t,
        guessed=c_uint64,
        accepted=c_uint64,
        reasoning=c_void_p,
        reasoning_size=c_size_t,
        calls=POINTER(dnk_tool_call),
        call_count=c_size_t,
        top=POINTER(dnk_token_value),
        top_count=c_size_t,
        logprob=c_float,
    )
