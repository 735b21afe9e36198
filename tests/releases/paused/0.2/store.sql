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
INSERT INTO "hitl_store_items" VALUES('["own_store", ""]','.notes.','own','msgpack+hitl',X'148A37EAFA8BE6523F8B365B88C64DC4BE2B514C8759CB23A90CC66F3B1DD0F1698341F119CD2D9BDE85541DEB4358',1.79890092452994465824e+09,1.79890092452994465824e+09,NULL,NULL,'null','',NULL);
INSERT INTO "hitl_store_items" VALUES('["own_store", ""]','.settings.own.','tone','msgpack+hitl',X'148A37EA341A4C6997BFF17D1D20EED78178E6B77F3495DF867B838D2F0A5C342EDD3F8E5D32AC8D94F8B0853E45',1.79890092453167390823e+09,1.79890092453167390823e+09,NULL,NULL,'null','',NULL);
INSERT INTO "hitl_store_items" VALUES('shared','.notes.','none','msgpack+hitl',X'148A37EA777195D133C040133F7DB3C8543FAB02E4D01264B3F290D78439C3973C894D320C6F5CF2429B19BDD3E9FE40',1.79890092457255625722e+09,1.79890092457255625722e+09,NULL,NULL,'null','',NULL);
INSERT INTO "hitl_store_items" VALUES('shared','.settings.none.','tone','msgpack+hitl',X'148A37EAD9EDE338ECDF9CC8C545AF63A4B962F1957A70CD65FEF4946F2A63742E49EFBA6054AA4982F4B1C7D6DD',1.79890092457718443873e+09,1.79890092457718443873e+09,NULL,NULL,'null','',NULL);
CREATE TABLE hitl_store_places (place text PRIMARY KEY, shares text NOT NULL);
INSERT INTO "hitl_store_places" VALUES('["own_store", ""]','["[\"own_store\", \"\"]"]');
INSERT INTO "hitl_store_places" VALUES('shared','["shared"]');
CREATE TABLE hitl_store_pooled_agents (agent text PRIMARY KEY);
CREATE INDEX hitl_store_expiry ON hitl_store_items (expires_at)
        WHERE expires_at IS NOT NULL;
COMMIT;
