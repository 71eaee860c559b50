package main

import (
	"context"
	"database/sql/driver"
	"errors"
	"runtime"
)

// noop is a driver with no database, and its connections and statements too.
type noop struct{ yields bool }

func (n noop) Open(string) (driver.Conn, error)    { return &n, nil }
func (n noop) Prepare(string) (driver.Stmt, error) { return &n, nil }
func (noop) Close() error                          { return nil }
func (noop) Begin() (driver.Tx, error)             { return nil, errors.ErrUnsupported }
func (noop) NumInput() int                         { return 0 }

func (noop) Query([]driver.Value) (driver.Rows, error) { return nil, errors.ErrUnsupported }

func (n noop) Exec([]driver.Value) (driver.Result, error) {
	if n.yields {
		runtime.Gosched()
	}
	return driver.RowsAffected(1), nil
}

func (n noop) ExecContext(context.Context, string, []driver.NamedValue) (driver.Result, error) {
	return n.Exec(nil)
}
