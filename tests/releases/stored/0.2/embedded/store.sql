BEGIN TRANSACTION;
CREATE TABLE hitl_store_items (
        place text NOT NULL,
        namespace text COLLATE BINARY NOT NULL,
        key text NOT NULL,
        value_type text NOT NULL,
        value blob,
        created_at double precision NOT NULL,
        updated_at double precision NOT NULL,
        ttl_seconds double precision,
        expires_at double precision,
        fields text NOT NULL,
        embedded_by text NOT NULL,
        vectors blob,
        PRIMARY KEY (place, namespace, key)
    );
INSERT INTO "hitl_store_items" VALUES('shared','.notes.north.','tone','msgpack+hitl',X'148A37EA1C72283B1A60A0DD1CBB8EDDEDF58686FE7B5DAD7F905E990378CBB98FF38844E92063499B7584A0BBD7AB010119D7547866A718490E21DD7363FE',1.79890088204973602292e+09,1.79890088204973602292e+09,NULL,NULL,'null','',NULL);
CREATE TABLE hitl_store_places (place text PRIMARY KEY, shares text NOT NULL);
INSERT INTO "hitl_store_places" VALUES('shared','["shared"]');
CREATE TABLE hitl_store_pooled_agents (agent text PRIMARY KEY);
CREATE INDEX hitl_store_expiry ON hitl_store_items (expires_at)
        WHERE expires_at IS NOT NULL;
COMMIT;
