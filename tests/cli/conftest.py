from score_file_fixtures import trials

__all__ = ["trials"]
