"""The two runtimes that LangGraph's server hands a graph factory. Its SDK exports their union."""

from langgraph_sdk.runtime import _ExecutionRuntime, _ReadRuntime

ExecutionRuntime, ReadRuntime = _ExecutionRuntime, _ReadRuntime
