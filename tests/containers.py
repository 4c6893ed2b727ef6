"""Throwaway checkouts, and a bucket that outlasts them."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from engines import PostgresProject
from support import Running

SECRET = "planted-secret-key"


@dataclass
class Bucket:
    name: str
    port: int
    log: Path

    @property
    def environment(self):
        keys = {"AWS_ACCESS_KEY_ID": "planted-key-id", "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_MAX_ATTEMPTS": "1"}
        no_others = {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
        no_others |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        return (
            keys | no_others | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}", "AWS_DEFAULT_REGION": "us-east-1"}
        )

    def client(self):
        import boto3

        keys = {"aws_access_key_id": "tester", "aws_secret_access_key": "tester", "region_name": "us-east-1"}
        return boto3.Session(**keys).client("s3", endpoint_url=f"http://127.0.0.1:{self.port}")

    def url(self, folder):
        return f"s3://{self.name}/{folder}"

    def put(self, name, text):
        self.client().put_object(Bucket=self.name, Key=name, Body=text.encode())

    def get(self, name):
        return self.client().get_object(Bucket=self.name, Key=name)["Body"].read()

    def names(self, prefix=""):
        found = self.client().list_objects_v2(Bucket=self.name, Prefix=prefix)
        return [each["Key"] for each in found.get("Contents", [])]

    def delete(self, prefix=""):
        for name in self.names(prefix):
            self.client().delete_object(Bucket=self.name, Key=name)

    def downloads(self, name):
        return self.log.read_text().count(f"GET /{self.name}/{name} ")


def checkout(root):
    """A new folder with what git would hold."""
    ignored = shutil.ignore_patterns(".layergate", "target", "logs", "landing", "releases")
    return shutil.copytree(root, root.with_name(f"{root.name}-{uuid4().hex}"), ignore=ignored)


class InContainers(PostgresProject):
    """Each command runs in a checkout of its own."""

    def __init__(self, project):
        vars(self).update(vars(project))

    def start(self, *command, env=None):
        return Running(command, checkout(self.root), env)
