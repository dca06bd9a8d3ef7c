"""What spark-submit runs: `spark-submit jobs/submit.py score shipcast.toml`."""

from shipcast_jobs.cli import console

if __name__ == "__main__":
    console()
