"""Full-text search."""

from fastapi import APIRouter

router = APIRouter()
