use std::io::{Read, repeat};

use super::*;

fn listed(file: impl Read) -> Result<String, String> {
    let gold = "gold".parse().unwrap();
    let read = PlanFile::read(file, Purpose::Assign(&gold)).map_err(|it| it.to_string())?;
    Ok(Vec::from_iter(read.tenants.values().map(|it| it.tenant.to_string())).join(" "))
}

/// Its rows after the header, without the empty cells at their ends.
fn applied(file: &[u8]) -> Result<String, String> {
    let read = PlanFile::read(file, Purpose::Apply).map_err(|it| it.to_string())?;
    let rows = read.rows().skip(1).map(|row| row.join("|").trim_end_matches('|').to_owned());
    Ok(Vec::from_iter(rows).join(" "))
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn every_form_in_which_a_spreadsheet_saves_gives_the_same_tenants() {
    for file in [
        &b"slack:T1\nslack:T2"[..],
        b" Slack:T1 \n\n slack:T2\nslack:t1\n",
        b"\xef\xbb\xbftenant,name\r\nslack:T1,\"Heron, Inc.\"\r\n\"slack:T2\",\"two\r\nlines\"\r\n,\r\n",
        b"sep=;\rName;Tenant\rCaf\xe9;slack:T1\r\"a;b\";slack:T2\r",
        &utf16("Name\tTenant\r\nCafé\tslack:T1\r\nB\tslack:T2\r\n"),
        b"Customers, January 2027\n\nName;Tenant;Plan\nA;slack:T1;Gold\nB;slack:T2;\n",
        b"Exported on 2027-01-31,\nName,Team\nA,slack:T1\nB,slack:T2\n",
        b"Customers,\nTeam,Name\nslack:T1,A\nslack:T2,B\n",
        b"customer\nslack:T1\nslack:T2\n",
    ] {
        assert_eq!(listed(file).as_deref(), Ok("slack:T1 slack:T2"), "{}", file.escape_ascii());
    }
}

#[test]
fn a_customers_name_outlasts_any_separator_and_encoding() {
    for file in [
        "tenant,plan,customer\nslack:T1,gold,\"Café; A, B\"".as_bytes(),
        b"Rate;Customer Name;PLAN;Seats;Tenant-ID\r\n49;\"Caf\xe9; A, B\";Gold;3;slack:T1\r\n",
        &utf16("Billing\nCustomer\tTenant\tPlan\nCafé; A, B\tslack:T1\tgold\n"),
        r#" {"tenants": [{"tenant": "slack:T1", "plan": "gold", "customer": "Café; A, B"}]}"#
            .as_bytes(),
    ] {
        assert_eq!(
            applied(file).as_deref(),
            Ok("slack:T1|gold|Café; A, B"),
            "{}",
            file.escape_ascii()
        );
    }
}

#[test]
fn lines_are_counted_across_the_chunks_in_which_a_file_is_read() {
    let file = format!("{}T2\r\n", "slack:T1,é\r\n".repeat(20_000));
    for file in [utf16(&file), file.into_bytes()] {
        assert!(listed(&file[..]).unwrap_err().contains("line 20001:"));
    }
}

#[test]
fn a_mistake_in_a_list_is_named_by_its_line() {
    for (file, said) in [
        ("tenant\r\nslack:T1\r\n\r\nT2\r\n", "line 4: \"T2\" is not a tenant"),
        ("T1\nslack:T2", "line 1:"),
        ("T1\nTeam\nslack:T2", "line 1:"),
        ("Acme,T123\nBeta,slack:T456", "line 1:"),
        ("Name,Team\nAcme,pending\nBeta,slack:T456", "line 2:"),
        ("Name,Team\nA,slack:T1\nB,T2", "line 3: \"T2\""),
        ("Name,Team\nA,T1", "line 2: no cell is a tenant: write slack:"),
        ("PK\x03\x04", "save it as CSV"),
        ("slak:T1\nslack:T2", "line 1: \"slak:T1\""),
        ("slack:T1,\"a\nb\"\nslack:U1", "line 3: slack:U1 does not look like"),
        ("slack:T1,slack:T2", "more than one"),
        ("slack:T1\n\"slack:T2\nslack:T3\nslack:T4", "line 2: a quotation mark"),
        ("slack:T1,\"open\nslack:T2,x\nslack:T3,y\n", "line 1:"),
        ("tenant\n", "names no tenant"),
        ("", "names no tenant"),
        (&"slack:\n".repeat(12), "and 2 more"),
        (&format!("slack:T1\nslack:T{}", "1".repeat(3000)), "line 2: slack:T111"),
        ("tenant,plan\nslack:T1,gold\nslack:T2,free", "line 3: slack:T2 is given the plan free"),
    ] {
        let read = listed(file.as_bytes());
        assert!(
            read.as_ref().is_err_and(|it| it.contains(said) && it.len() < 2000),
            "{file:?}: {read:?}"
        );
    }
}

#[test]
fn a_mistake_in_a_file_of_plans_is_named() {
    for (file, said) in [
        ("slack:T1,gold", "no header with a column named plan"),
        ("tenant,plan", "names no tenant"),
        ("tenant,plan,plan\nslack:T1,a,b", "two columns are named plan"),
        ("tenant,plan\nslack:T1,a\nslack:t1,b", "line 3: slack:t1 is given two plans, a and b"),
        ("tenant,plan,customer\nslack:T1,a,x\nslack:T1,a,y", "two customers"),
        ("tenant,plan\nslack:T1,", "has no plan"),
        ("tenant,plan,weight\nslack:T1,a,2", "belongs on a plan's row"),
        ("tenant,plan,weight\nT1,a,", "\"T1\" is not a tenant"),
        ("name,tenant,plan,rate\nAcme,,gold,", "line 2: it has no tenant"),
        ("tenant,plan,customer,rate\n,gold,Acme,", "has a customer, and no tenant"),
        ("plan,weight\na,0", "weight: \"0\" is not a whole number from 1 to 1000"),
        ("plan,spend\na,5", "spend: \"5\" needs a period"),
        ("plan,weight\na,1\nA,2", "line 3: the plan a has other terms"),
        (&format!("plan,rate\na,{}", "9".repeat(3000)), "is too long"),
        (r#"{"plans": [{"name": "a", "wieght": 2}]}"#, "\"wieght\" is not a plan's term"),
        (&format!(r#"{{"tenants": [{{"tenant": "{}"}}]}}"#, "x".repeat(3000)), "at line 1"),
        (r#"{"plan": []}"#, "unknown field"),
    ] {
        let read = applied(file.as_bytes());
        assert!(
            read.as_ref().is_err_and(|it| it.contains(said) && it.len() < 500),
            "{file:?}: {read:?}"
        );
    }
}

#[test]
fn a_file_of_mistakes_is_given_up_long_before_its_end() {
    let lines = "wrong 1\n".repeat(100_000);
    for (start, filler, said) in [
        (&*lines, b'\n', "and at least 990 more"),
        ("slack:T1\n", b',', "line 2: the row is over 64 KiB"),
        ("slack:T1\n\"", b'\n', "line 2: the row is over 64 KiB"),
    ] {
        let mut file = start.as_bytes().chain(repeat(filler)).take(MAX_FILE_BYTES);
        assert!(listed(&mut file).unwrap_err().contains(said), "{said}");
        assert!(MAX_FILE_BYTES - file.limit() < 256 << 10, "{said}");
    }
}
