"""The class that protoc would generate for an order."""

from base64 import b64decode
from typing import Any

from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

# The message indexes of a file's first message.
FIRST_MESSAGE = b"\0"


def order_class(descriptors: list[str]) -> Any:
    """Each version has a pool of its own, since both call their message shop.Order."""
    pool = DescriptorPool()
    for each in descriptors:
        pool.AddSerializedFile(b64decode(each))
    return GetMessageClass(pool.FindMessageTypeByName("shop.Order"))
