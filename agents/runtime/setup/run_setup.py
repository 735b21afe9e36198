"""All that a graph is given for one turn of a run: its stores, its context and its config."""

from functools import partial

from agents.loading.importing import LoadError
from agents.runtime.registry import LoadedAgent, graphs_beside
from agents.runtime.setup.runtime_context import RunContext, lacking
from agents.runtime.setup.server_values import FactoryArguments, arguments_for_run, config_for
from agents.storage.databases import store_database
from agents.storage.long_term_memory import RunStores, unnamed_stores
from approvals.core.runs.leases import Turn
from approvals.models import Run


class RunSetup:
    """`agent` has the graph that a factory made for this run, if it makes one for each."""

    def __init__(self, agent: LoadedAgent, turn: Turn) -> None:
        run, project, database = turn.run, partial(graphs_beside, agent.entry), store_database()
        database.fence = turn.fence
        self.stores = RunStores(database, agent.entry, project, agent.source.factory)
        self.agent = self._made_for(run, agent)
        context = RunContext(run, self.agent.source.graph.context_schema)
        self.context, self.missing_context = context.typed(), context.missing
        self.config = config_for(run, context.values)

    def _made_for(self, run: Run, agent: LoadedAgent) -> LoadedAgent:
        factory, loaded = agent.source.factory, agent.source.graph
        if not (factory and factory.wants):
            return agent
        self.stores.store_for(loaded)  # the factory may read its own store object
        context = RunContext(run, factory.context_type or loaded.context_schema)
        arguments = arguments_for_run(config_for(run, context.values), context.typed())
        try:
            with self.stores.in_use():
                return _remade(agent, arguments)
        except Exception as error:
            if not context.missing:
                raise
            cause = f"{type(error).__name__}: {error}"
            raise LoadError(f"{cause}\n{lacking(context.missing)}") from error


def _remade(agent: LoadedAgent, arguments: FactoryArguments) -> LoadedAgent:
    """Call the agent's factory for one run.

    A store that the factory makes anew each time stands for the agent's one stored set of items.
    Stores that it caches, say one for each tenant, would all get those items too, so we refuse.
    """
    factory, loaded, made = agent.source.factory, agent.source.graph, agent.remade(arguments)
    assert factory
    if not factory.makes_new_stores and (new := unnamed_stores(made.source.graph, loaded, factory)):
        if new & unnamed_stores(agent.remade(arguments).source.graph, loaded, factory):
            raise LoadError(
                "Its factory keeps several InMemoryStores, and their items could not be stored "
                "apart. Keep them in a dict at the top of its module, or use one store."
            )
        factory.makes_new_stores = True
    return made
