"""CrewAI's real clients."""

from crewai import LLM


def openai(url, **options):
    return LLM(model="openai/gpt-4o-mini", base_url=url, api_key="none", max_retries=0, **options)
