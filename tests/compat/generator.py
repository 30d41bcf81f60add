"""Seeded commands, valid and invalid, that stay clear of docs/compatibility.md's differences."""

import random

# Stands for the payload of the server's own latest DUMP.
LAST_DUMP = "<dump>"

BAD_NUMBERS = ["", "x", "1.5", " 1", "+1", "01", "-0", "99999999999999999999"]
INTEGERS = ["0", "1", "-1", "7", "9223372036854775807", "-9223372036854775808"]
FLOATS = ["0.1", "-2.5", "1e3", "3.0e-5", "0x10", "inf", "nan", "1e5000", "5.", "1e30"]
PATTERNS = ["*", "?", "[a-b]", "[^a]", "f*", "*1", "\\a", "[", "", "**f*?"]
NEVER_BENT = {"SHUTDOWN", "HELLO", "CLIENT", "COMMAND", "SLOWLOG", "AUTH", "SCAN", "CF.COMPACT"}
TAKES_MORE = {"BF.RESERVE", "CF.INSERT", "TDIGEST.MERGE", "CMS.INITBYDIM", "CMS.INITBYPROB"}

# A word in capitals or with a digit is itself. Others name a method below; * repeats one.
TEMPLATES = """
GET key | GET key | SET key value | SET key value | SET key value set_option* | SETNX key value
SET key value set_option* | SETEX key seconds value | PSETEX key millis value | GETDEL key
GETEX key getex_option* | MGET key key* | MSET key value pair* | APPEND key value | STRLEN key
INCR key | DECR key | INCRBY key integer | DECRBY key integer | INCRBYFLOAT key real
DEL key key* | UNLINK key | EXISTS key key* | TYPE key | RENAME key key | RENAMENX key key
SET TEXT value | COPY TEXT key copy_option* | COPY TEXT TEXT
KEYS pattern | SCAN cursor COUNT 1000 scan_option* | PERSIST key
EXPIRE key seconds condition* | PEXPIRE key millis condition* | EXPIREAT key at_seconds condition*
PEXPIREAT key at_millis condition* | TTL key | PTTL key | EXPIRETIME key | PEXPIRETIME key
DUMP key | RESTORE key ttl payload restore_option* | DBSIZE | MEMORY USAGE key usage_option*
BF.RESERVE key error capacity reserve_options | BF.RESERVE key error capacity reserve_options
BF.ADD key item | BF.ADD key item | BF.MADD key item item* | BF.MADD key item item* item* item*
BF.INSERT key insert_option* ITEMS item item* | BF.INSERT key insert_option* | BF.CARD key
BF.EXISTS key item | BF.MEXISTS key item item* | BF.INFO key | BF.INFO key info_field
BF.SCANDUMP key dump_iterator | BF.LOADCHUNK key load_iterator GARBAGE
CF.RESERVE key cf_capacity cf_option* | CF.ADD key cf_new | CF.ADDNX key cf_item | CF.INFO key
CF.INSERT key cf_insert_option* ITEMS cf_new cf_new* | CF.INSERT key cf_insert_option*
CF.INSERTNX key cf_insert_option* ITEMS cf_item cf_item* | CF.EXISTS key cf_item | CF.COMPACT key
CF.MEXISTS key cf_item cf_item* | CF.COUNT key cf_item | CF.DEL key cf_item | CF.DEL key cf_item
CF.SCANDUMP key cf_iterator | CF.LOADCHUNK key load_iterator GARBAGE
CMS.INITBYDIM key cms_width cms_depth | CMS.INITBYPROB key cms_error cms_probability | CMS.INFO key
CMS.INITBYDIM cms_key cms_width cms_depth | CMS.INCRBY cms_key cms_pair cms_pair* | CMS.INFO cms_key
CMS.INCRBY cms_key cms_pair | CMS.QUERY cms_key few few* | CMS.MERGE cms_key cms_sources
PFADD hll_key item* | PFADD hll_key many_items | PFCOUNT hll_key hll_key* | PFCOUNT hll_key
PFMERGE hll_key hll_key* | hll_as_string
TOPK.RESERVE topk_key topk_k topk_shape | TOPK.ADD topk_key few few* | TOPK.ADD topk_key few few*
TOPK.INCRBY topk_key topk_pair* topk_last_pair | TOPK.QUERY topk_key few few* | TOPK.INFO topk_key
TOPK.COUNT topk_key few few* | TOPK.LIST topk_key | TOPK.LIST topk_key topk_list_option
TDIGEST.CREATE td_key td_create_option | TDIGEST.ADD td_key sample sample sample*
TDIGEST.RESET td_key | TDIGEST.MERGE td_target td_sources td_merge_option | td_query | td_query
td_query | td_query
MULTI | EXEC | EXEC | EXEC | DISCARD | WATCH watched watched* | UNWATCH | BF.ADD FILTER item
PING value* | ECHO value | SELECT database | TIME | LASTSAVE | AUTH value | AUTH user value
HELLO bad_hello | CLIENT SETNAME name | CLIENT GETNAME | CLIENT ID | CLIENT SETINFO attribute name
CLIENT KILL kill_filter | CLIENT LIST list_filter | container NOSUCH | container
COMMAND GETKEYS keyed | CONFIG GET setting | CONFIG SET config_change | SLOWLOG GET slowlog_count
SLOWLOG RESET | NOSUCH value* | SHUTDOWN NOSUCH | flush flush_option*
"""


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.templates = [t.split() for t in TEMPLATES.strip().replace("\n", "|").split("|")]
        self.in_multi = False
        self.cf_adds = 0

    def command(self):
        words = self.any_command()
        # Redis leaves a failed login out of EXEC's array, and so never finishes the reply.
        while self.in_multi and "NOBODY" in map(str.upper, words):
            words = self.any_command()
        if len(words) == 1 and words[0].upper() in ("MULTI", "EXEC", "DISCARD"):
            self.in_multi = words[0].upper() == "MULTI"
        return words

    def any_command(self):
        words = self.expand(self.random.choice(self.templates))
        # Too few arguments or too many, where that cannot turn into another valid meaning.
        if self.random.random() < 0.05 and words[0] not in NEVER_BENT:
            if self.random.random() < 0.6:
                words = words[:self.random.randint(1, 2)]
            elif words[0] not in TAKES_MORE:
                words.append("zzz")
        if self.random.random() < 0.2:
            words = [word.lower() if word.isupper() else word for word in words]
        return words

    def expand(self, template):
        words = []
        for part in template:
            if not part.islower():
                words.append(part)
                continue
            for _ in range(self.random.randint(0, 3) if part.endswith("*") else 1):
                made = getattr(self, part.rstrip("*"))()
                words += made if isinstance(made, list) else [made]
        return words

    def pick(self, *choices):
        return self.random.choice(choices)

    def one_of(self, templates):
        return self.expand(self.random.choice(templates.split("|")).split())

    def mostly(self, good, bad):
        return good if self.random.random() < 0.85 else self.random.choice(bad)

    def key(self):
        return self.pick("a", "b", "c", "f1", "f2", "f3", "k \r\n\0é")

    def value(self):
        return self.pick("v", "a\r\nb", "x" * 70, *INTEGERS, *FLOATS[:3], *BAD_NUMBERS[:5])

    def item(self):
        return f"item{self.random.randrange(120)}"

    # RedisBloom takes only four copies of an item, and has no false positive among these names.
    def cf_new(self):
        self.cf_adds += 1
        return f"c{self.cf_adds // 2 % 64}"

    def cf_item(self):
        return f"c{(self.cf_adds // 2 - self.random.randrange(-2, 6)) % 64}"

    def few(self):
        return f"item{self.random.randrange(9)}"

    def many_items(self):
        return [str(self.random.random())[:self.random.randint(3, 19)]
                for _ in range(self.pick(5, 5, 20))]

    def own_key(self, prefix):
        return f"{prefix}{self.random.randrange(3)}" if self.random.random() < 0.9 else self.key()

    def cms_key(self):
        return self.own_key("cms")

    def hll_key(self):
        return self.own_key("hll")

    def topk_key(self):
        return self.own_key("topk")

    def td_key(self):
        return self.own_key("td")

    def cms_count(self):
        return self.mostly(self.pick("0", "1", "7", "100"), ["-1", *BAD_NUMBERS])

    def sample(self):
        good = self.pick("1", "2", "2", "-3.5", "0", "1e-7", "123456.789", "1e21", "0x10", "+7")
        return good if self.random.random() < 0.95 else self.pick("inf", "nan", "", "x", "1e999")

    def share(self):
        good = self.pick("0", "1", "0.5", "0.25", "0.75", "0.125", "0.99")
        return good if self.random.random() < 0.95 else self.pick("-0.1", "1.5", "nan", "x")

    def td_rank(self):
        return self.mostly(str(self.random.randrange(8)), ["-1", "1000", "x", "1.5"])

    def cf_capacity(self):
        return self.mostly(self.pick("1024", "5000"), ["3", "0", "-1", "1073741825", *BAD_NUMBERS])

    def integer(self):
        return self.mostly(self.pick(*INTEGERS), BAD_NUMBERS)

    def real(self):
        return self.pick(*FLOATS, *INTEGERS, *BAD_NUMBERS)

    def time(self, good):
        return self.mostly(str(good), ["0", "-5", "-9223372036854775808", *BAD_NUMBERS])

    # Lifetimes lie far apart, so that no comparison of two depends on when the commands ran.
    def seconds(self):
        return self.mostly(self.time(self.random.randrange(1, 90000) * 1000), [INTEGERS[4]])

    def millis(self):
        return self.mostly(self.time(self.random.randrange(1, 90000) * 1000000), [INTEGERS[4]])

    def at_seconds(self):
        return self.time(self.pick(1, 7000000000, 7000000001, INTEGERS[4]))

    def at_millis(self):
        return self.time(self.pick(1, 7000000000499, 7000000000500, 9000000000000000000))

    def ttl(self):
        return self.mostly("0", ["-1", "x", "77000000"])

    def payload(self):
        return self.mostly(LAST_DUMP, ["", "garbage that is no payload"])

    def error(self):
        return self.mostly(self.pick("1e-9", "0.0000001"), ["0", "1", "100", "-1", "x", "nan", ""])

    def capacity(self):
        return self.mostly(self.pick("10", "25", "500"), ["0", "-1", "1073741825", *BAD_NUMBERS])

    def expansion(self):
        return self.mostly(self.pick("0", "1", "2", "5"), ["-1", "32769", "x"])

    def pattern(self):
        return self.pick(*PATTERNS)

    def name(self):
        return self.pick("app", "", "a b", "é")

    def __getattr__(self, name):
        return lambda: self.one_of(OPTIONS[name])


OPTIONS = {
    "watched": "TEXT | FILTER",
    "pair": "key value",
    "expiry": "EX seconds | PX millis | EXAT at_seconds | PXAT at_millis",
    "set_option": "NX | XX | GET | GET | KEEPTTL | expiry | expiry | PERSIST | EX",
    "getex_option": "expiry | expiry | PERSIST | KEEPTTL",
    "condition": "NX | XX | GT | LT | GT | LT | NOSUCH",
    "copy_option": "REPLACE | REPLACE | DB 0 | DB -1 | DB X | NOSUCH",
    "cursor": "0 | 0 | 0 | X",
    "scan_option": "MATCH pattern | TYPE STRING | TYPE NOSUCH | COUNT 0 | COUNT X | MATCH",
    "restore_option": "REPLACE | REPLACE | ABSTTL | IDLETIME integer | FREQ integer | NOSUCH",
    "usage_option": "SAMPLES integer | NOSUCH",
    "reserve_options": " | | NONSCALING | EXPANSION expansion | NONSCALING EXPANSION expansion"
                       " | EXPANSION expansion NONSCALING | EXPANSION",
    "insert_option": "CAPACITY capacity | ERROR error | EXPANSION expansion | NOCREATE"
                     " | NONSCALING | UNKNOWN",
    "cf_option": "BUCKETSIZE cf_bucket_size | MAXITERATIONS cf_iterations | EXPANSION expansion",
    "cf_bucket_size": "2 | 4 | 4 | 0 | 256 | X",
    "cf_iterations": "20 | 500 | 65535 | 0 | 65536 | X",
    "cf_insert_option": "CAPACITY cf_capacity | NOCREATE | UNKNOWN",
    "cf_iterator": "0 | -1 | X",
    "cms_width": "2000 | 2000 | 2000 | 2000 | 3000 | 0 | -1 | X",
    "cms_depth": "5 | 5 | 5 | 5 | 5 | 6 | 0 | X",
    "cms_error": "0.001 | 0.001 | 0.0003 | 0 | 1 | X",
    "cms_probability": "0.04 | 0.03125 | 0.01 | 0.001 | 0.0000001 | 0 | 1 | X",
    "cms_pair": "few cms_count",
    "cms_sources": "1 cms_key | 2 cms_key cms_key | 2 cms_key cms_key WEIGHTS cms_weight cms_weight"
                   " | 1 cms_key WEIGHTS cms_weight | 2 cms_key | 0 cms_key | X cms_key"
                   " | 2 cms_key cms_key WEIGHTS 1 | 1 cms_key cms_key | 3 cms_key WEIGHTS 1",
    "cms_weight": "0 | 1 | 1 | 2 | 3 | X",
    "hll_as_string": "GET hll_key | STRLEN hll_key | TYPE hll_key | MGET hll_key hll_key"
                     " | INCR hll_key | GETDEL hll_key | GETEX hll_key PERSIST",
    "topk_k": "1 | 3 | 5 | 20 | 0 | X | 4294967296",
    "topk_shape": "5000 5 0.9 | 5000 7 1 | 9000 4 0.5 | 5000 5 0.925 | 0 5 0.9 | 50 X 0.9 | 50 5 0"
                  " | 50 5 1.5 | 50",
    "topk_pair": "few 0 | few 1 | few 3 | few 100000",
    "topk_last_pair": "topk_pair | topk_pair | topk_pair | few 100001 | few -1 | few X",
    "topk_list_option": "WITHCOUNT | WITHCOUNT | WITHCOUNT | NOSUCH",
    "td_create_option": " | | COMPRESSION 1000 | COMPRESSION 0 | COMPRESSION X | NOSUCH 100",
    "td_target": "TD | td_key",
    "td_sources": "1 td_key | 1 td_key | 2 td_key td_key | 0 td_key | X td_key | 9 td_key",
    "td_merge_option": " | OVERRIDE | OVERRIDE | COMPRESSION 500 | COMPRESSION 200 OVERRIDE"
                       " | COMPRESSION | COMPRESSION -1 | NOSUCH",
    "td_any": "td_key | td_key | td_key | TD",
    "td_query": "TDIGEST.MIN td_any | TDIGEST.MAX td_any | TDIGEST.QUANTILE td_any share share*"
                " | TDIGEST.CDF td_any sample sample* | TDIGEST.RANK td_any sample sample*"
                " | TDIGEST.REVRANK td_any sample sample* | TDIGEST.BYRANK td_any td_rank td_rank*"
                " | TDIGEST.BYREVRANK td_any td_rank td_rank* | TDIGEST.INFO td_any"
                " | TDIGEST.TRIMMED_MEAN td_any share share",
    "info_field": "CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION | NOSUCH",
    "dump_iterator": "0 | X",
    "load_iterator": "1 | 2 | X",
    "database": "0 | -1 | 99 | X | 4294967296",
    "user": "NOBODY",
    "bad_hello": "1 | 4 | X | 3 NOSUCH | 2 AUTH NOBODY X | 3 SETNAME",
    "attribute": "LIB-NAME | LIB-VER | NOSUCH",
    "kill_filter": "127.0.0.1:1 | ID 0 | ID X | ID 999999999 | TYPE NOSUCH | TYPE PUBSUB"
                   " | ADDR 127.0.0.1:1 SKIPME MAYBE | USER NOBODY | NOSUCH 1 | MAXAGE 0",
    "list_filter": "TYPE NOSUCH | TYPE PUBSUB | ID X | ID 999999999 | NOSUCH",
    "container": "CLIENT | CONFIG | SLOWLOG | MEMORY | MODULE",
    "keyed": "MSET key value key value | COPY key key | BF.ADD key item | MEMORY USAGE key"
             " | PING X | NOSUCH X | GET key key",
    "setting": "MAXCLIENTS | APPENDONLY | BF-INITIAL-SIZE | SLOWLOG-MAX-LEN | NOSUCH",
    "config_change": "NOSUCH 1 | MAXCLIENTS X | MAXMEMORY X | SLOWLOG-MAX-LEN 128 | DATABASES 2"
                     " | SLOWLOG-MAX-LEN -1 | MAXCLIENTS 10000 MAXCLIENTS 10000 | LOGLEVEL X",
    "slowlog_count": "0 | -2 | X | 0 0",
    "flush": "FLUSHDB | FLUSHALL",
    "flush_option": "ASYNC | SYNC | NOSUCH",
}
