"""A LangChain RAG chain, recorded with the Recorder.

pip install langchain-openai numpy
groundwatch serve &
OPENAI_API_KEY=... python examples/with_langchain.py "How long does a loan last?"
"""

import asyncio
import sys

from langchain_core.prompts import ChatPromptTemplate
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

from groundwatch import Recorder

MODEL = "gpt-4o-mini"
PAGES = [
    "A loan lasts 21 days and can be renewed twice.",
    "A late book costs 20 cents a day, up to 6 euros.",
    "Study rooms hold six people and can be kept for three hours.",
]

embeddings = OpenAIEmbeddings(model="text-embedding-3-small", check_embedding_ctx_length=False)
retriever = InMemoryVectorStore.from_texts(PAGES, embeddings).as_retriever(search_kwargs={"k": 2})
prompt = ChatPromptTemplate([("system", "Answer from these pages only.\n\n{context}"), ("human", "{question}")])
chain = prompt | ChatOpenAI(model=MODEL)
recorder = Recorder("library-help")  # Sends to http://localhost:4318, or to OTEL_EXPORTER_OTLP_ENDPOINT.


async def ask(question: str) -> None:
    async with recorder.interaction(question, model=MODEL) as turn:
        documents = await retriever.ainvoke(question)
        turn.chunks(documents)
        context = "\n\n".join(document.page_content for document in documents)
        async for piece in turn.stream(chain.astream({"context": context, "question": question})):
            print(piece.content, end="", flush=True)
    print()


if __name__ == "__main__":
    asyncio.run(ask(" ".join(sys.argv[1:]) or "How long does a loan last?"))
